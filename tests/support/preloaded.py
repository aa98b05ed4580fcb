"""What the fork server does once, for all the commands that it starts."""

import gc
import pkgutil
from importlib import import_module

import harness.cli
import harness.pipeline
import harness.reporter.charts.png
import tests.support.forked  # noqa: F401
from harness.reporter.render.templating import _environment

for package in (harness.cli, harness.pipeline):
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        import_module(module.name)
for name in _environment().list_templates():
    _environment().get_template(name)
gc.freeze()
