from tngraph.support.cache import Cache


def test_the_cache_is_bounded():
    cache = Cache(10)
    for key in range(100):
        cache.put(key, key, weight=3)
        cache.put(key, -key, weight=3)
    assert cache == {97: -97, 98: -98, 99: -99}
