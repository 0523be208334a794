"""HL7 messages as a RIS writes them, and a sender for MLLP."""

import socket


def segment(name, **fields):
    """`segment("OBR", f3="x")` has "x" in OBR-3."""
    values = {int(key[1:]): value for key, value in fields.items()}
    numbers = range(2 if name == "MSH" else 1, max(values) + 1)
    return "|".join([name, *(values.get(number, "") for number in numbers)])


def obx(value, kind="TX", name="REPORT", status="F"):
    return segment("OBX", f1="1", f2=kind, f3=name, f5=value, f11=status)


def obr(accession="A1", status="F", time="20250331143000+0200", **fields):
    return segment(
        "OBR", **{"f3": f"F-{accession}", "f18": accession, "f22": time, "f25": status} | fields
    )


def message(*segments, patient="P1", charset="", kind="ORU^R01", sent="20250401080000+0200"):
    header = segment(
        "MSH", f2="^~\\&", f3="RIS", f7=sent, f9=kind, f10="M7", f12="2.5", f18=charset
    )
    return "\r".join([header, segment("PID", f3=patient, f5="Doe^Jane"), *segments, ""])


def framed(content):
    return b"\x0b" + (content if isinstance(content, bytes) else content.encode()) + b"\x1c\r"


def answer(connection):
    """The fields of the next acknowledgement's MSA, from MSA-1 on."""
    received = b""
    while not received.endswith(b"\x1c\r"):
        received += (byte := connection.recv(1))
        assert byte, "closed without an answer"
    return received.decode().split("\r")[1].split("|")[1:]


def exchange(port, content):
    with socket.create_connection(("127.0.0.1", port), timeout=120) as connection:
        connection.sendall(framed(content))
        return answer(connection)
