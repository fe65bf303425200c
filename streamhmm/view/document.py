"""The page as one HTML file, with its styles, its modules and a report's data inside it."""

import base64
import gzip
import hashlib
import re

import msgspec

from streamhmm.view import STATIC

_STYLE_LINKS = re.compile(r'(?:<link rel="stylesheet".*\n)+')
_IMPORT = re.compile(r'^import .* from "\./(.*)";\n', re.MULTILINE)


def document(report: object) -> bytes:
    page = _text("index.html")
    style = "".join(map(_text, re.findall(r'"static/(.*\.css)"', page)))
    script = _joined("report.js", set())
    policy = f"default-src {_hash(style)} {_hash(script)}; img-src data:; base-uri 'none'"
    head = f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
    page = _STYLE_LINKS.sub(lambda _: f"{head}<style>{style}</style>\n", page)
    data = base64.b64encode(gzip.compress(msgspec.json.encode(report), 5, mtime=0)).decode()
    scripts = f'<script id="report" type="application/gzip">{data}</script>\n'
    scripts += f'<script type="module">{script}</script>'
    return page.replace('<script type="module" src="static/live.js"></script>', scripts).encode()


def _joined(module: str, included: set[str]) -> str:
    """A module after those that it imports. So no two may declare one name at their top level."""
    if module in included:
        return ""
    included.add(module)
    text = _text(module)
    imported = "".join(_joined(name, included) for name in _IMPORT.findall(text))
    return imported + _IMPORT.sub("", text)


def _text(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
