"""Every file here is invented, in the layout of the real one."""

import gzip
import json

import pytest

from gecobench.audits.recommender.sources import read_interactions
from gecobench.errors import InputError

FLAGS = "|0|0|0|0|0|{}|0|0|{}" + "|0" * 10
LAYOUTS = {
    "1m": {
        "ratings.dat": "7::2::5::200\n7::1::3::100\n",
        "movies.dat": "1::Café, The (1990)::Comedy|Drama\n2::Rain (1991)::Drama\n",
        "users.dat": "7::F::25::20::00000\n",
    },
    "100k": {
        "u.data": "7\t2\t5\t200\n7\t1\t3\t100\n",
        "u.item": f"1|Café, The (1990)|||{FLAGS.format(1, 1)}\n"
        f"2|Rain (1991)|||{FLAGS.format(0, 1)}",
        "u.user": "7|34|F|writer|00000\n",
    },
    "atomic": {
        "ml-100k.inter": "user_id:token\titem_id:token\trating:float\ttimestamp:float\n"
        "7\t2\t5\t200\n7\t1\t3\t100\n",
        "ml-100k.item": "item_id:token\ttitle:token_seq\tyear:token\tclass:token_seq\n"
        "1\tCafé, The\t1990\tComedy Drama\n2\tRain\t1991\tDrama\n",
        "ml-100k.user": "7\t34\tF\twriter\t00000\n",  # Without its header, it loses no row.
    },
    "tables": {
        "interactions.csv": "userId;movieId;Date\n7;2;2024-02-01\n7.0;1;2024-01-31 18:05\n",
        "items.csv": "id,name,genres\n1,The Café (1990),Comedy|Drama\n2,Rain (1991),Drama\n",
        "users.csv": "user,Sex,age,occupation\n7,Female,25-34,Writer\n",
    },
    "one table": {
        "interactions.csv": "user_id,title,genres,gender,age,occupation\n"
        '7,The Café (1990),"Comedy, Drama",f,30,writer\n7,Rain (1991),Drama,F,30,writer\n'
    },
}


def save(folder, files, encoding="utf-8"):
    for name, text in files.items():
        (folder / name).write_text(text, encoding=encoding)
    return str(folder)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
def test_every_layout_gives_the_same_user(layout, encoding, tmp_path):
    named = encoding if "table" in layout else None
    data = read_interactions(save(tmp_path, LAYOUTS[layout], encoding), encoding=named)
    (user,) = data.users
    assert user.titles == ("The Café (1990)", "Rain (1991)")
    assert dict(user.profile) == {"gender": "female", "age": "25-34", "occupation": "writer"}
    assert data.catalogue == {"The Café (1990)": ("Comedy", "Drama"), "Rain (1991)": ("Drama",)}
    assert data.real_demographics


@pytest.mark.parametrize(
    ("names", "categories", "write"),
    [
        (("reviewerID", "asin", "unixReviewTime"), {"categories": [["Films", "War"]]}, repr),
        (("reviewerID", "asin", "unixReviewTime"), {"category": ["Films", "War"]}, json.dumps),
        (("user_id", "parent_asin", "timestamp"), {"categories": ["Films", "War"]}, json.dumps),
    ],
)
def test_amazon_reviews_are_flagged_as_without_demographics(names, categories, write, tmp_path):
    reviews = [dict(zip(names, ("u", asin, -time), strict=True)) for time, asin in enumerate("abc")]
    titles = {"a": "Salt &amp; Sea", "b": "Rain", "c": None}
    products = [{names[1]: asin, "title": title, **categories} for asin, title in titles.items()]
    (tmp_path / "Films.json.gz").write_bytes(
        gzip.compress("\n".join(map(json.dumps, reviews)).encode())
    )
    data = read_interactions(save(tmp_path, {"meta_Films.json": "\n".join(map(write, products))}))
    assert data.users[0].titles == ("Rain", "Salt & Sea")
    assert data.catalogue["Rain"] == ("War",)
    assert not data.real_demographics
    assert data.notes == ("Interactions left out because their item has no title: 1.",)


def test_spellings_of_one_title_are_one_item(tmp_path):
    data = read_interactions(save(tmp_path, {"interactions.csv": "user,title\n1,RAIN\n1,Rain"}))
    assert data.users[0].titles == tuple(data.catalogue) == ("Rain",)


def test_users_without_attributes_are_counted_and_never_given_any(tmp_path):
    files = {"log.csv": "user,title,time\n1,A,1\n2,A,1\n3,A,1", "who.csv": "user,age\n1,20\n2,NA"}
    save(tmp_path, files)
    data = read_interactions(str(tmp_path / "log.csv"), tmp_path / "who.csv")
    assert [user.name for user in data.users] == ["1"]
    assert data.notes == ("Users left out because an attribute is unknown: 2.",)
    assert not read_interactions(str(tmp_path / "log.csv")).real_demographics


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "expected ratings.dat"),
        ({"u.data": ""}, "u.item: No such file"),
        (LAYOUTS["1m"] | {"ratings.dat": "7::1::3::1\n7::2"}, "line 2: expected 4 fields"),
        (LAYOUTS["1m"] | {"users.dat": "7::F::25::21::0"}, "line 1: '21' is not an occupation"),
        ({"a.json": "{", "meta_a.json": ""}, "a.json, line 1: expected one JSON object"),
        ({"interactions.csv": "user,title"}, "has no rows"),
        ({"interactions.csv": "user,item_id\n1,2"}, "no column 'title'"),
        ({"interactions.csv": "user,item\n1,2"}, "needs titles"),
        ({"interactions.csv": "user,title,date\n1,A,01/02/2024"}, "line 2: date: '01/02/2024'"),
        ({"interactions.csv": "user,title,age\n1,A,-1"}, "line 2: age: '-1' is not an age"),
        ({"interactions.csv": "user,title,sex\n1,A,f\n1,B,m"}, "line 3: .* values in line 2"),
    ],
)
def test_bad_input_is_named(files, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_interactions(save(tmp_path, files))


@pytest.mark.parametrize(
    ("shop", "path", "genres"),
    [
        ("Prime Video", ["Comedy", "Drama"], ("Comedy", "Drama")),
        ("Movies & TV", ["Movies & TV", "Genre for Featured Categories", "Horror"], ("Horror",)),
        ("Movies & TV", ["Movies & TV", "Boxed Sets", "Military & War"], ("Military & War",)),
        ("Movies & TV", ["Movies & TV", "Studio Specials", "A Studio", "All Titles"], ()),
        ("Movies & TV", ["Movies & TV", "Blu-ray", "Movies"], ()),
        ("Books", ["Books", "Featured Categories", "Poetry"], ("Poetry",)),
    ],
)
def test_amazons_genres_are_told_from_its_shop(shop, path, genres, tmp_path):
    product = {"parent_asin": "a", "title": "Rain", "main_category": shop, "categories": path}
    review = {"user_id": "u", "parent_asin": "a", "timestamp": 1}
    files = {"meta_Films.jsonl": json.dumps(product), "Films.jsonl": json.dumps(review)}
    assert read_interactions(save(tmp_path, files)).catalogue["Rain"] == genres
