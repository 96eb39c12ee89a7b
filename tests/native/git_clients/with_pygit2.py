"""Clones or pushes with pygit2: `clone URL FOLDER`, or `push REFSPEC` in a clone."""

import sys

import pygit2


class Callbacks(pygit2.RemoteCallbacks):
    """Fails on a ref that the remote rejects, which libgit2 alone would pass over."""

    def push_update_reference(self, refname: str, message: str | None) -> None:
        if message is not None:
            raise pygit2.GitError(f"{refname}: {message}")


match sys.argv[1:]:
    case ["clone", url, folder]:
        pygit2.clone_repository(url, folder)
    case ["push", refspec]:
        origin = pygit2.Repository(".").remotes["origin"]
        origin.push([refspec], callbacks=Callbacks())
    case _:
        sys.exit(__doc__)
