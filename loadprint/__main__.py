import sys

from loadprint.cli.main import main

sys.exit(main())
