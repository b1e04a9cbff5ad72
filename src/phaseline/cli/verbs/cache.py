import shutil
from typing import Annotated

import typer


def run_command(
    clear: Annotated[bool, typer.Option("--clear", help="Delete the whole cache.")] = False,
) -> None:
    """Show or clear the cache of features, graphs and training runs.

    The environment variable PHASELINE_CACHE sets its location.
    """
    from phaseline.storage.files import get_cache_root, list_cache_parts

    print(f"Cache: {get_cache_root()}")
    for name, directory in list_cache_parts().items():
        size = sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
        if clear:
            shutil.rmtree(directory)
        print(f"  {name:10}{size / 1e6:10,.1f} MB{' deleted' if clear else ''}")
