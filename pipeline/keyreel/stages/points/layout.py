"""The layout of stored interest points, for those who read them."""

PIXELS = 160 * 120
"""Points are found in a picture of at most this size."""
SLOTS = 32
"""The most points in one frame; the strongest are kept."""
CELLS = 2 * 3 * 3
BLOCKS = (4 * CELLS, 5 * CELLS)
"""HOG and HOF, each ordered by time, row, column and bin."""
DESCRIPTOR = sum(BLOCKS)
ORIGINAL_SCALES = (4, 8, 16, 32, 64, 128)
"""The σ² of Laptev's detector. The two coarsest cost a fifth of the time and help no action."""
