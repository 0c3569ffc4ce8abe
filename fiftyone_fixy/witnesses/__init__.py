"""What says where objects are, besides the detectors. Each witness registers itself in its own file."""

from importlib import import_module
from pkgutil import iter_modules

from .witness import Sightings, Statement, Witness, register_witness, registered_witnesses

for _module in iter_modules(__path__):
    import_module(f".{_module.name}", __name__)
