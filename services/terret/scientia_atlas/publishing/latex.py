"""An edition as a paper for arXiv. The source is ASCII, and needs only LaTeX's own packages."""

import re
import unicodedata

from terret.scientia_atlas.publishing.work import Work

_COMBINING = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327\u0328"
_ACCENTS = dict(zip(_COMBINING, "`'^~=u.\"rHvdck", strict=True))
# Each character with the name of its command.
_WORDS = (
    '\\ textbackslash ~ textasciitilde ^ textasciicircum < textless > textgreater | textbar " textquotedbl '
    "` textasciigrave ß ss æ ae Æ AE œ oe Œ OE ø o Ø O ł l Ł L đ dj Đ DJ \u0131 i ° textdegree € texteuro £ pounds"
)
_MATHS = "± pm \u00d7 times ≤ leq ≥ geq ≈ approx → rightarrow · cdot μ mu \u03b1 alpha β beta δ delta \u03c3 sigma"
_SPELLED = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{mark: f"{{\\{name}}}" for mark, name in re.findall(r"(\S) (\w+)", _WORDS)},
    **{mark: f"$\\{name}$" for mark, name in re.findall(r"(\S) (\w+)", _MATHS)},
    # After \item or \\, a bracket would open an argument.
    "[": "{[}",
    "]": "{]}",
    "\u2013": "--",
    "\u2014": "---",
    "\u2212": "$-$",
    "\u2018": "`",
    "\u2019": "'",
    "\u201c": "``",
    "\u201d": "''",
}
# Stands for a character that LaTeX cannot set without further fonts.
UNSET = re.compile(r"\(U\+[0-9A-F]{4,6}\)")


def escape(text: str, spelled: dict[str, str] = _SPELLED) -> str:
    return "".join(_character(each, spelled) for each in unicodedata.normalize("NFC", text))


def for_a_form(text: str) -> str:
    """arXiv's form takes ASCII, with TeX for accents, and reads what is between dollar signs as mathematics."""
    spelled = {mark: words for mark, words in _SPELLED.items() if not mark.isascii() or mark in "$\\"}
    return escape(" ".join(text.split()), spelled)


def _character(character: str, spelled: dict[str, str]) -> str:
    if character in spelled:
        return spelled[character]
    if " " <= character <= "~" or character == "\n":
        return character
    if character.isspace():
        return " "
    base, *marks = list(unicodedata.normalize("NFD", character))
    if marks and base.isascii() and base.isalpha() and all(mark in _ACCENTS for mark in marks):
        for mark in marks:
            base = f"\\{_ACCENTS[mark]}{{{base}}}"
        return base
    if (plain := unicodedata.normalize("NFKC", character)) != character and re.fullmatch(r"\.+|[A-Za-z]+|μ", plain):
        return escape(plain, spelled)
    return f"(U+{ord(character):04X})"


def paper(work: Work, link: str) -> str:
    authors = r" \and ".join(
        rf"{escape(_line(a.name))}\\{{\small {escape(_line(a.affiliation))}}}" for a in work.authors
    )
    lines = [
        r"\documentclass[11pt]{article}",
        r"\usepackage[T1]{fontenc}",
        r"\usepackage{lmodern}",
        r"\usepackage{textcomp}",
        r"\sloppy",
        rf"\title{{{escape(_line(work.title))}}}",
        rf"\author{{{authors}}}",
        rf"\date{{{work.date}}}",
        r"\begin{document}",
        r"\maketitle",
        r"\begin{abstract}",
        escape(work.abstract),
        r"\end{abstract}",
        r"\section{Method}",
        "Each claim concerns one trait of one model at one endpoint. Its samples come from probes that are generated",
        "from seeds and scored by code, or from calls in ordinary use. A Kalman filter turns windows of samples into",
        r"an estimate with a 95\% interval. A claim holds for that endpoint in that period, and for no other.",
        *_listed("Results", work.claims),
        *_listed("Comparisons", work.comparisons),
        *_listed("Providers' replies", work.replies),
        r"\section{Evidence}",
        "The ancillary files hold each claim's samples, the traits' definitions and the probe suite, bound by a",
        rf"manifest with this SHA3-256 digest: \begin{{center}}\small\texttt{{{work.digest}}}\end{{center}}",
        *[f"They are also published at {escape(link)}."] * bool(link),
        r"\section{Use of AI}",
        escape(work.disclosure),
    ]
    if work.references:
        items = (rf"\bibitem{{r{number}}} {escape(each)}" for number, each in enumerate(work.references, 1))
        lines += [r"\begin{thebibliography}{99}", *items, r"\end{thebibliography}"]
    return "\n".join([*lines, r"\end{document}", ""])


def _line(text: str) -> str:
    return " ".join(text.split())


def _listed(heading: str, items: list[str]) -> list[str]:
    listed = (rf"\item {escape(item)}" for item in items)
    return [rf"\section{{{heading}}}", r"\begin{enumerate}", *listed, r"\end{enumerate}"] * bool(items)
