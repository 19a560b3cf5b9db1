"""Fills the templates. Every value is escaped, so users' text stays text."""

import base64

import jinja2

from robot_stack import __version__
from robot_stack.core.images import encode_jpeg


def render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        png=lambda content: _data_url("image/png", content),
        jpeg=lambda image: _data_url("image/jpeg", encode_jpeg(image)),
        figure=lambda value, digits=2: "n/a" if value is None else f"{value:.{digits}f}",
    )
    return environment.get_template(template).render(version=__version__, **values)


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
