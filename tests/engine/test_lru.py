from dalilite._engine.pool.lru import LruCache


def kept(cache):
    return [key for key in "abcd" if cache.get(key)]


def test_the_least_recently_used_goes_first():
    cache = LruCache(5)
    for key in "abb":  # A value that is replaced counts once.
        cache.put(key, True, 2)
    assert cache.get("a")
    cache.put("c", True, 2)
    assert kept(cache) == ["a", "c"]


def test_the_latest_stays_however_large():
    cache = LruCache(5)
    cache.put("a", True)
    cache.put("b", True, 9)
    assert kept(cache) == ["b"]
