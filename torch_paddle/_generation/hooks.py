"""Changes to a model's methods that last for one call, and that no other thread sees.

transformers has no public way to put a processor before its own, or to see which rows have ended.
"""

import contextlib
import contextvars
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

# It is called in the place of a method, with that method before the arguments.
Change: TypeAlias = Callable[..., Any]

_ACTIVE: contextvars.ContextVar[dict["_Hook", Change]] = contextvars.ContextVar("active")
_LOCK = threading.Lock()


class _Hook:
    """Calls in several threads share it, and each sees only its own changes."""

    def __init__(self, model: object, name: str) -> None:
        self.__wrapped__, self.hides_attribute = getattr(model, name), name in vars(model)
        self.users = 0

    def __call__(self, *args: object, **kwargs: object) -> object:
        if (change := _ACTIVE.get({}).get(self)) is None:
            return self.__wrapped__(*args, **kwargs)
        with _activating({}):
            return change(self.__wrapped__, *args, **kwargs)


@contextlib.contextmanager
def _activating(changes: dict[_Hook, Change]) -> Iterator[None]:
    token = _ACTIVE.set(changes)
    try:
        yield
    finally:
        _ACTIVE.reset(token)


@contextlib.contextmanager
def patch_methods(model: object, changes: dict[str, Change]) -> Iterator[None]:
    """Applies each change to the method of its name. None applies while another is running."""
    attributes = vars(model)
    with _LOCK:
        for name in changes:
            if not isinstance(attributes.get(name), _Hook):
                attributes[name] = _Hook(model, name)
            attributes[name].users += 1
        hooks = {name: attributes[name] for name in changes}
    try:
        with _activating({hooks[name]: change for name, change in changes.items()}):
            yield
    finally:
        with _LOCK:
            for name, hook in hooks.items():
                hook.users -= 1
                if hook.users == 0 and hook.hides_attribute:
                    attributes[name] = hook.__wrapped__
                elif hook.users == 0:
                    del attributes[name]


def on_first_result(convert: Callable[[Any], Any]) -> Change:
    """A model that drafts for itself makes the later calls."""
    waiting = [convert]

    def change(method: Callable[..., object], *args: object, **kwargs: object) -> object:
        result = method(*args, **kwargs)
        return waiting.pop()(result) if waiting else result

    return change


def unobserved(method: Callable[..., object], *args: object, **kwargs: object) -> object:
    """Hides the calls that a method makes from the other changes."""
    return method(*args, **kwargs)
