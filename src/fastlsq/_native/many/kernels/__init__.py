"""A problem in each lane: `stacks` and `windows` reduce them, `lanes` solves and writes them."""
