import java.io.File;
import java.io.IOException;
import org.eclipse.jgit.api.Git;
import org.eclipse.jgit.api.errors.GitAPIException;
import org.eclipse.jgit.transport.PushResult;
import org.eclipse.jgit.transport.RefSpec;
import org.eclipse.jgit.transport.RemoteRefUpdate;

/** Clones or pushes with JGit: {@code clone URL FOLDER}, or {@code push REFSPEC} in a clone. */
final class WithJGit {
  public static void main(String[] args) throws GitAPIException, IOException {
    switch (args[0]) {
      case "clone" -> Git.cloneRepository().setURI(args[1]).setDirectory(new File(args[2])).call().close();
      case "push" -> push(new RefSpec(args[1]));
      default -> throw new IllegalArgumentException("expected clone or push");
    }
  }

  private static void push(RefSpec refspec) throws GitAPIException, IOException {
    try (Git git = Git.open(new File("."))) {
      for (PushResult result : git.push().setRefSpecs(refspec).call()) {
        for (RemoteRefUpdate update : result.getRemoteUpdates()) {
          if (update.getStatus() != RemoteRefUpdate.Status.OK) {
            throw new IOException(update.getRemoteName() + ": " + update.getMessage());
          }
        }
      }
    }
  }
}
