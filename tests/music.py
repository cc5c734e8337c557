"""A small music catalogue with a genre tree, for tests of seeds, sources and pages."""

from shop import NOW, Shop, item, value

DAY = 86_400

FIELDS = """
[item_fields]
genre = "category"
artist = "category"
mood = "category"
released = "date"
sound = "vector"

[user_fields]
country = "category"
genre = "category"

[context_fields]
device = "category"

[actions]
play = 1
follow = { reward = 1, follow = true }
unfollow = { follow = false }
delete = { reward = -1, hide = true }
"""

PARENTS = {"rock": None, "punk": "rock", "hardcore": "punk", "metal": "rock", "jazz": None, "folk": None, "soul": None}
LEAVES = ("punk", "hardcore", "metal", "jazz", "folk", "soul")


def catalogue(per_genre=12):
    """`metal7` is by `metal-b`: each genre has three artists. The higher the number, the newer."""
    events = [value("genre", name, title=name.title(), parent=parent) for name, parent in PARENTS.items()]
    for genre in LEAVES:
        for number in range(per_genre):
            artist, released = f"{genre}-{'abc'[number % 3]}", NOW - (per_genre - number) * 10 * DAY
            event = item(f"{genre}{number}", genre=genre, artist=artist, released=released)
            events.append(event | {"kind": ("album", "playlist")[number % 2], "title": f"{genre.title()} No. {number}"})
    return events


def music(templates, per_genre=12, **options):
    return Shop(FIELDS + templates, catalogue(per_genre), **options)


def genre_of(name):
    return name.rstrip("0123456789")


def artist_of(name):
    return f"{genre_of(name)}-{'abc'[int(name.removeprefix(genre_of(name))) % 3]}"
