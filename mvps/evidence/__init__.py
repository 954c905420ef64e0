"""Whatever proposes scored 2D joint candidates."""
