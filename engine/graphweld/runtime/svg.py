"""Draws node-link diagrams as SVG. Labels are escaped, so they never act as markup. Lengths are in pixels."""

from collections.abc import Iterable
from html import escape

from graphweld.evidence import replace_control_characters

Point = tuple[float, float]

COLUMN_WIDTH = 290
ROW_HEIGHT = 52
BOX_WIDTH = 150
BOX_HEIGHT = 34
_SAME_COLUMN_BULGE = 70  # the horizontal offset of the control point of an arrow within one column

GREY = "#6b7580"
RED = "#d9480f"
BLUE = "#1c64b0"


def draw_text(x: float, y: float, text: str, colour: str, font_size: int = 11, max_length: int = 24) -> str:
    """Draw `text` centred on `x`, truncated to `max_length` characters. Its tooltip has the whole text."""
    visible_text = text if len(text) <= max_length else text[: max_length - 1] + "…"
    return (
        f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}" font-size="{font_size}">'
        f"<title>{_escape_text(text)}</title>{_escape_text(visible_text)}</text>"
    )


def draw_box(centre: Point, label: str, colour: str, subtitle: str = "") -> str:
    """Draw a node. Any `colour` other than GREY highlights it with a thicker border."""
    x, y = centre
    stroke_width = 1 if colour == GREY else 2.5
    rectangle = (
        f'<rect x="{x - BOX_WIDTH / 2:.0f}" y="{y - BOX_HEIGHT / 2:.0f}" width="{BOX_WIDTH}" height="{BOX_HEIGHT}" '
        f'rx="6" fill="white" stroke="{colour}" stroke-width="{stroke_width}"/>'
    )
    if not subtitle:
        return rectangle + draw_text(x, y + 4, label, "black")
    return rectangle + draw_text(x, y - 2, label, "black") + draw_text(x, y + 11, subtitle, GREY, font_size=10)


def draw_arrow(start: Point, end: Point, label: str, colour: str, bend: float = 0, style: str = "") -> str:
    """Draw a quadratic Bézier curve between the boxes that are centred on `start` and `end`.

    `bend` is the vertical offset of the control point. If it is 0, an arrow that skips a column curves below it.
    `style` holds further attributes of the path. `colour` is GREY, RED or BLUE, for which arrowheads are defined.
    """
    start_x, start_y = start
    end_x, end_y = end
    bulge = 0
    if start_x < end_x:
        start_x += BOX_WIDTH / 2
        end_x -= BOX_WIDTH / 2
    elif start_x > end_x:
        start_x -= BOX_WIDTH / 2
        end_x += BOX_WIDTH / 2
    else:
        start_x += BOX_WIDTH / 2
        end_x += BOX_WIDTH / 2
        bulge = _SAME_COLUMN_BULGE
    if not bend and abs(end_x - start_x) > COLUMN_WIDTH:
        bend = 2 * ROW_HEIGHT
    control_x = (start_x + end_x) / 2 + bulge
    control_y = (start_y + end_y) / 2 + bend
    path = (
        f'<path d="M{start_x:.0f} {start_y:.0f}Q{control_x:.0f} {control_y:.0f} {end_x:.0f} {end_y:.0f}" '
        f'fill="none" stroke="{colour}" {style} marker-end="url(#{_get_arrowhead_id(colour)})"/>'
    )
    midpoint_x = (start_x + end_x + 2 * control_x) / 4
    midpoint_y = (start_y + end_y + 2 * control_y) / 4
    return path + draw_text(midpoint_x, midpoint_y - 3, label, colour)


def render_document(width: float, height: float, elements: Iterable[str]) -> str:
    """Wrap the drawn `elements` in an SVG document with a white background."""
    arrowheads = "".join(
        f'<marker id="{_get_arrowhead_id(colour)}" markerUnits="userSpaceOnUse" markerWidth="9" markerHeight="8" '
        f'refX="9" refY="4" orient="auto"><path d="M0 0L9 4L0 8z" fill="{colour}"/></marker>'
        for colour in (GREY, RED, BLUE)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {height:.0f}" font-family="sans-serif" '
        f'text-anchor="middle"><defs>{arrowheads}</defs><rect width="100%" height="100%" fill="white"/>'
        f"{''.join(elements)}</svg>\n"
    )


def _get_arrowhead_id(colour: str) -> str:
    return "tip" + colour.removeprefix("#")


def _escape_text(text: str) -> str:
    return escape(replace_control_characters(text))
