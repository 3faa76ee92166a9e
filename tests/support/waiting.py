import time


def wait_for(condition, what=None, timeout=60):
    """Return the first true value of `condition()`. `what` may be a function that describes the state."""
    give_up = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > give_up:
            raise AssertionError(f"gave up waiting: {what() if callable(what) else what or condition}")
        time.sleep(0.02)
    return value
