"""A report as Markdown and BibTeX."""

import re

from markdown_it import MarkdownIt

from terret.research.reports import bibtex, markdown
from terret.v1 import grounding_parts_pb2 as gate
from terret.v1.reports_pb2 import Reference, Report
from terret.v1.research_parts_pb2 import Source, Work

ODD = "50% of {x}_1 & \\input{/etc/hosts} $5 #1 <b>*so*</b> [a](http://x.example) }\n@misc{evil,"


def reference(number=1, quotes=("moves 12 litres",), source_id="pump.md", **work):
    source = Source(number=number, document_id=f"doc_{number}", source_id=source_id, work=Work(**work))
    return Reference(number=number, key=bibtex.key(source), source=source, quotes=quotes)


def report(answer, claims, *references):
    """Each claim is its text in the answer. Only citations of the references are verified."""
    made = Report(question="How fast?", answer=answer, references=references)
    for text in claims:
        start = answer.index(text)
        claim = made.grounding.claims.add(start=start, end=start + len(text), verdict=gate.CLAIM_VERDICT_NO_EVIDENCE)
        for found in re.finditer(r'\[(\d+): "[^"]*"\]', text):
            known = any(each.number == int(found[1]) for each in references)
            claim.citations.add(
                number=int(found[1]), start=start + found.start(), end=start + found.end(), verified=known
            )
            claim.verdict = gate.CLAIM_VERDICT_SUPPORTED if known else claim.verdict
    made.title = markdown.title(made)
    return made


def html(made):
    return MarkdownIt().render(markdown.write(made))


def test_references_come_from_stored_sources_and_not_from_the_model():
    claims = ['It moves 12 litres [1: "moves 12 litres"].', 'It is silent [3: "silent"].']
    own = "## References\n\n1. Invented, A. (2020). Pumps.\n\n## Open\n\nIs it loud?\n\n[2]: https://made-up.example"
    made = report(f"# Pumps\n\n{' '.join(claims)}\n\n{own}", claims, reference(title="Manual"))
    assert markdown.write(made) == (
        "# Pumps\n\nIt moves 12 litres [1]. It is silent. *(not verified)*\n\n## Open\n\nIs it loud?\n\n"
        "## References\n\n- [1] Manual. pump.md.\n  - “moves 12 litres”\n"
    )


def test_the_models_links_images_and_tags_are_text_and_its_code_is_kept():
    claim = 'See [the test](http://a.example/x_(y)) ![i](http://b.example) <img src=x> at http://c.example [1: "q"].'
    page = html(report(f"{claim}\n\nRun `a<b`:\n\n```\nif a<b: x[1](y)", [claim], reference()))
    assert not re.search("<(a|img) ", page)
    assert "See the test i &lt;img src=x&gt; at <code>http://c.example</code> [1]." in page
    assert "<code>a&lt;b</code>" in page
    assert "if a&lt;b: x[1](y)\n</code></pre>\n<h2>References</h2>" in page


def test_what_a_source_holds_stays_text_in_markdown():
    odd = reference(quotes=[ODD], title=ODD, authors=[ODD], url="javascript:alert(1)", notices=[{"kind": "retraction"}])
    page = html(report("", [], odd, reference(2, doi="10.1000/a<b>c d")))
    assert set(re.findall(r"<(\w+)", page)) == {"h1", "h2", "ul", "li", "strong", "a"}
    assert re.findall('href="(.*?)"', page) == ["https://doi.org/10.1000/a%3Cb%3Ec%20d"]
    assert "<strong>Notice: retraction.</strong>" in page
    assert "&lt;b&gt;*so*&lt;/b&gt; [a](http://x.example)" in page


def test_what_a_source_holds_stays_text_in_tex():
    authors = ["Food and Drug Administration", "Núñez, Ana"]
    entry = bibtex.write([reference(title=ODD, authors=authors, url="https://a.example/{x}\\y z", published="2021-05")])
    assert entry.splitlines()[1:] == [
        "  author = {{Food and Drug Administration} and Núñez, Ana},",
        r"  title = {{50\% of \textbraceleft{}x\textbraceright{}\_1 \& \textbackslash{}input\textbraceleft{}/etc/hosts"
        r"\textbraceright{} \$5 \#1 \textless{}b\textgreater{}*so*\textless{}/b\textgreater{} [a](http://x.example) "
        r"\textbraceright{} @misc\textbraceleft{}evil,}},",
        "  year = {2021},",
        "  url = {https://a.example/%7Bx%7D%5Cy%20z},",
        "}",
    ]


def test_a_key_follows_from_the_work_alone():
    same = {"title": "The Pumps", "authors": ["Ana Núñez"], "published": "2021", "venue": "Flow"}
    first, again, other = (reference(n, doi=doi, **same) for n, doi in enumerate(["10.1/a", "10.1/a", "10.1/b"]))
    assert re.fullmatch("nunez2021pumps-[0-9a-f]{6}", first.key)
    assert first.key == again.key != other.key
    assert re.findall("@article{(.*),", bibtex.write([first, again, other])) == [first.key, other.key]
    assert reference(title="泵", source_id="泵").key.startswith("source-")


def test_fenced_text_does_not_pass_for_checked():
    page = html(report("Plain.\n\n```\nIt is silent [9].\n```", [], reference()))
    assert page.count("not checked") == 1 and "not checked.)</em></p>\n<pre>" in page
