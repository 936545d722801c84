"""Entry points: they point tables at arrays, allocate results and release the GIL."""
