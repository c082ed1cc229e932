from datetime import timedelta

import pytest

import tabledex


@pytest.fixture
def sessions(client):
    return client.sessions


def test_a_session_is_saved_regenerated_and_destroyed(sessions):
    session = sessions.create(b"guest")
    stale = sessions.load(session.id)
    session.data = b"member"
    sessions.save(session)
    with pytest.raises(tabledex.ConflictError):
        sessions.save(stale)

    sessions.regenerate(session)
    assert sessions.load(session.id).data == b"member"
    assert session.id not in repr(session)
    with pytest.raises(tabledex.NotFoundError):
        sessions.load(stale.id)

    sessions.destroy(session.id)
    for revive in (sessions.save, sessions.touch):
        with pytest.raises(tabledex.NotFoundError):
            revive(session)


def test_a_touch_extends_a_life_and_a_peek_does_not(sessions):
    session = sessions.create(idle_timeout=timedelta(hours=1))
    first = session.expires
    assert sessions.load(session.id, peek=True).expires == first
    sessions.touch(session)
    assert session.expires > first


def test_a_lock_is_held_until_a_save_or_the_end_of_the_block(sessions):
    id, at_once = sessions.create().id, timedelta(0)
    with sessions.lock(id), pytest.raises(tabledex.LockedError), sessions.lock(id, wait=at_once):
        pass
    with sessions.lock(id, wait=at_once) as session:
        session.data = b"changed"
        sessions.save(session)
        with sessions.lock(id, wait=at_once) as again:
            assert again.data == b"changed"
            sessions.destroy(id)
