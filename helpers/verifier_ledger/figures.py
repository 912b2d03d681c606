"""The book's one plot style, and the colour that each arm keeps throughout."""

from typing import Any

import matplotlib as mpl
from cycler import cycler
from matplotlib.figure import Figure

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, GREY, BLACK = "#CC79A7", "#56B4E9", "#777777", "#222222"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, GREY, BLACK)

_ARMS = {
    BLUE: ("true", "honest", "visible", "ssv", "osverify", "betting", "combined"),
    VERMILION: ("planted", "exploit", "cheating", "bad", "no probes", "aimed"),
    GREEN: ("guarded", "referee", "verdict", "newly passed", "good"),
    ORANGE: ("hoeffding", "plain", "voting", "calibrate"),
    PURPLE: ("canary", "pool reader", "hindsight", "reported"),
    SKY: ("weak-only",),
    GREY: ("ghost", "random", "target", "threshold"),
    BLACK: ("ceiling", "strong-only"),
}
_COLOURS = {arm: shade for shade, arms in _ARMS.items() for arm in arms}

STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "grid.color": "#E8E8E8",
    "font.size": 11,
    "legend.frameon": False,
    "legend.fontsize": 10,
    "lines.linewidth": 1.8,
    "savefig.dpi": 140,
    "savefig.facecolor": "white",
}


def colour(arm: str) -> str:
    """Return the colour that `arm` has in every chapter."""
    name = arm.lower().replace("_", " ")
    if name not in _COLOURS:
        raise KeyError(f"No colour is kept for {arm!r}. Use PALETTE, or one of {sorted(_COLOURS)}.")
    return _COLOURS[name]


def subplots(nrows: int = 1, ncols: int = 1, **options: Any) -> tuple[Figure, Any]:
    """Make a figure in the book's style, as wide as the page. Options are those of pyplot's."""
    mpl.rcParams.update(STYLE)
    size = options.pop("figsize", (7.0 if ncols == 1 else 7.6, 1.0 + 2.7 * nrows))
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(nrows, ncols, **options)


def plain(name: object) -> str:
    """Make a reader's name safe in a plot: `$` starts no maths, and `_` hides no legend entry."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
