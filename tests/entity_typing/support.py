"""A generated graph for the tests of `type`."""

import random

LEAGUE_HIERARCHY = ":Player rdfs:subClassOf :Person . :Coach rdfs:subClassOf :Person . "
CLASS_COMBINATIONS = [["Player"], ["Coach"], ["Person"], ["Player", "Coach"]]
TOWN_COUNT = 10
CLUB_COUNT = 10
# The entity a is a player, b has only a birthplace, and d both plays and coaches.
UNTYPED_PEOPLE = ":a :playsFor :c1 ; :bornIn :t1 . :b :bornIn :t2 . :d :playsFor :c1 ; :coaches :c2 ; :bornIn :t3 . "


def generate_league(person_count=120, is_typed=True, properties=("playsFor", "coaches", "bornIn"), id_prefixes="ptc"):
    """Return Turtle for players, coaches and other people, with their towns and clubs.

    `id_prefixes` start the local names of the people, the towns and the clubs.
    """
    rng = random.Random(0)
    plays_for, coaches, born_in = properties
    person_prefix, town_prefix, club_prefix = id_prefixes
    facts = []
    types = [LEAGUE_HIERARCHY]
    for index in range(person_count):
        person = f":{person_prefix}{index}"
        class_names = CLASS_COMBINATIONS[index % len(CLASS_COMBINATIONS)]
        facts.append(f"{person} :{born_in} :{town_prefix}{rng.randrange(TOWN_COUNT)} . ")
        for class_name, property_name in (("Player", plays_for), ("Coach", coaches)):
            if class_name in class_names:
                facts.append(f"{person} :{property_name} :{club_prefix}{rng.randrange(CLUB_COUNT)} . ")
        types += [f"{person} a :{class_name} . " for class_name in class_names]
    types += [f":{town_prefix}{index} a :Town . " for index in range(TOWN_COUNT)]
    types += [f":{club_prefix}{index} a :Club . " for index in range(CLUB_COUNT)]
    return "".join(facts + types if is_typed else facts)
