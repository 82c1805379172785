"""ebb decides what leaves when a Kubernetes cluster shrinks.

The public Python surface is `ebb.plugin`. Every other module may change between releases.
"""

__version__ = "0.1.0"
