"""Laying out profiles. Nothing is computed here.

summary   what a run's summary says, as sections that any format can show
render    those sections, and plain tables, as terminal text or Markdown
export    JSON and CSV
"""
