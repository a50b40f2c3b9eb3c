"""The command line. Each command is a module with `configure(parser)` and `main(arguments)`, imported when called."""
