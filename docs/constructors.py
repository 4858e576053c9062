"""Tells the API reference the arguments of the classes that `@algorithm` makes at import."""

import dataclasses

import griffe


class Constructors(griffe.Extension):
    def on_class(self, *, cls, **_):
        if any(decorator.callable_path.endswith(".algorithm") for decorator in cls.decorators):
            keyword = griffe.ParameterKind.keyword_only
            parameters = [
                griffe.Parameter(field.name, kind=keyword, default=_default(field))
                for field in dataclasses.fields(griffe.dynamic_import(cls.path))
                if field.init
            ]
            init = griffe.Function("__init__", parameters=griffe.Parameters(*parameters))
            cls.set_member("__init__", init)


def _default(field):
    if field.default_factory is not dataclasses.MISSING:
        return f"{field.default_factory.__name__}()"
    if field.default is dataclasses.MISSING:
        return None
    return getattr(field.default, "__name__", repr(field.default))
