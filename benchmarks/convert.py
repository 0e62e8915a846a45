"""Times `graphweld convert` on generated tables, beside morph-kgc. Usage: convert.py [PYTHON_WITH_MORPH_KGC]"""

import random
import sys
import tempfile
from pathlib import Path

from harness import GRAPHWELD, Measurement, measure_command, print_header, print_row

PREFIXES = """@prefix rr: <http://www.w3.org/ns/r2rml#> . @prefix rml: <http://semweb.mmlab.be/ns/rml#> .
@prefix ql: <http://semweb.mmlab.be/ns/ql#> . @prefix : <http://example.org/> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
"""
_PEOPLE_MAP = """:people rml:logicalSource [ rml:source "DIRECTORY/people.csv" ; rml:referenceFormulation ql:CSV ] ;
  rr:subjectMap [ rr:template "http://example.org/person/{id}" ; rr:class :Person ] ;
  rr:predicateObjectMap [ rr:predicate :name ; rr:objectMap [ rml:reference "name" ] ] ,
    [ rr:predicate :mail ; rr:objectMap [ rml:reference "mail" ] ] ,
    [ rr:predicate :born ; rr:objectMap [ rml:reference "born" ; rr:datatype xsd:date ] ] ,
    [ rr:predicate :town ; rr:objectMap [ TOWN ] ] .
"""
PLAIN_MAPPING = _PEOPLE_MAP.replace("TOWN", 'rr:template "http://example.org/town/{town}"')
JOIN_MAPPING = _PEOPLE_MAP.replace(
    "TOWN", 'rr:parentTriplesMap :towns ; rr:joinCondition [ rr:child "town" ; rr:parent "name" ]'
)
JOIN_MAPPING += """:towns rml:logicalSource [ rml:source "DIRECTORY/towns.csv" ; rml:referenceFormulation ql:CSV ] ;
  rr:subjectMap [ rr:template "http://example.org/town/{code}" ; rr:class :Town ] ."""


def write_tables(directory: Path, row_count: int) -> None:
    """Write people.csv with `row_count` rows, and towns.csv."""
    rng = random.Random(0)
    words = ["".join(rng.choices("abdeéiklmnorstu", k=7)).title() for _ in range(20_000)]
    with open(directory / "people.csv", "w", encoding="utf-8") as file:
        file.write("id,name,mail,born,town\n")
        for index in range(row_count):
            first_name, last_name, town = rng.choices(words, k=3)
            birth_date = f"{1920 + index % 90}-0{1 + index % 9}-1{index % 10}"
            file.write(f'{index},"{last_name}, {first_name}",{first_name}{index}@example.org,{birth_date},St {town}\n')
    town_rows = "".join(f"{code},St {word}\n" for code, word in enumerate(sorted(set(words))))
    (directory / "towns.csv").write_text("code,name\n" + town_rows, "utf-8")


def write_mapping(directory: Path, template: str) -> Path:
    path = directory / "map.ttl"
    path.write_text(PREFIXES + template.replace("DIRECTORY", str(directory)))
    return path


def measure_peer(interpreter: str, mapping_path: Path) -> Measurement:
    config_path = mapping_path.with_name("config.ini")
    output_path = mapping_path.with_name("peer.nt")
    config_path.write_text(
        f"[CONFIGURATION]\noutput_file={output_path}\nlogging_level=ERROR\n[S]\nmappings={mapping_path}\n"
    )
    return measure_command(interpreter, "-m", "morph_kgc", config_path)


def main(peer_interpreter: str | None = None) -> None:
    print_header("Rows", "Job", "Triples", "Seconds", "MiB", "morph-kgc seconds", "Its MiB")
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        output_path = directory / "out.nt"
        for row_count, job, template, target_flags in (
            (200_000, "To a file", PLAIN_MAPPING, ["-o", output_path]),
            (200_000, "With a join", JOIN_MAPPING, ["-o", output_path]),
            (200_000, "Into a store", PLAIN_MAPPING, ["--store", directory / "store"]),
            (2_000_000, "To a file", PLAIN_MAPPING, ["-o", output_path]),
        ):
            write_tables(directory, row_count)
            mapping_path = write_mapping(directory, template)
            measurements = [measure_command(*GRAPHWELD, "convert", "--mapping", mapping_path, "-q", *target_flags)]
            triple_count = ""
            if output_path in target_flags:
                with open(output_path, "rb") as file:
                    triple_count = f"{sum(1 for _ in file):,}"
                if peer_interpreter:
                    measurements.append(measure_peer(peer_interpreter, mapping_path))
            costs = (
                cell for seconds, peak_gib in measurements for cell in (f"{seconds:.1f}", f"{peak_gib * 1024:.0f}")
            )
            print_row(f"{row_count:,}", job, triple_count, *costs)


if __name__ == "__main__":
    main(*sys.argv[1:])
