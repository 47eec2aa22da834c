"""Writes small PDFs."""


def pdf(*pages, title="", subject="", author="", locked=False):
    """A page is a list of lines, each a string or (string, size). None is a page that holds only a picture."""
    picture = b"<< /Subtype /Image /Width 1 /Height 1 /ColorSpace /DeviceGray /BitsPerComponent 8 /Length 1 >>"
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /Count %d /Kids [%b] >>"
        % (len(pages), b" ".join(b"%d 0 R" % (7 + 2 * number) for number in range(len(pages)))),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
        f"<< /Title ({title}) /Subject ({subject}) /Author ({author}) >>".encode(),
        b"<< /Filter /Standard /V 1 /R 2 /P -4 /O <%b> /U <%b> >>" % (b"1" * 64, b"2" * 64),
        picture + b"\nstream\nx\nendstream",
    ]
    for lines in pages:
        content = b"600 0 0 800 0 0 cm /I Do" if lines is None else _text(lines)
        objects.append(
            b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Contents %d 0 R "
            b"/Resources << /Font << /F 3 0 R >> /XObject << /I 6 0 R >> >> >>" % (len(objects) + 2)
        )
        objects.append(b"<< /Length %d >>\nstream\n%b\nendstream" % (len(content), content))
    data, index = b"%PDF-1.4\n", b"0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        index += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    size, lock = len(objects) + 1, b"/Encrypt 5 0 R /ID [<00> <00>]" * locked
    trailer = b"trailer\n<< /Size %d /Root 1 0 R /Info 4 0 R %b >>\nstartxref\n%d\n%%%%EOF" % (size, lock, len(data))
    return data + b"xref\n0 %d\n" % size + index + trailer


def _text(lines):
    sized = [line if isinstance(line, tuple) else (line, 10) for line in lines]
    shown = (f"/F {size} Tf 0 -{size + 4} Td ({text}) Tj" for text, size in sized)
    return f"BT 40 780 Td {' '.join(shown)} ET".encode()
