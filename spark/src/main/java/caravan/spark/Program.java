package caravan.spark;

import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.SparkEnv;
import org.apache.spark.SparkFiles;

/** Which {@code caravan} to run. */
final class Program {
  /** The jar's, which the program must have too. */
  static final String VERSION = readVersion();

  private Program() {}

  /** The one that is {@code named}, else one that came with --archives, else that on PATH. */
  static String find(String named) {
    if (new File(named).isAbsolute()) {
      return named;
    }
    List<File> candidates = new ArrayList<>();
    for (File folder : archiveFolders()) {
      if (named.isEmpty()) {
        File[] archives = folder.listFiles();
        Arrays.stream(archives == null ? new File[0] : archives)
            .sorted()
            .forEach(archive -> candidates.add(new File(archive, "bin/caravan")));
      } else {
        candidates.add(new File(folder, named));
      }
    }
    return candidates.stream()
        .filter(File::isFile)
        .map(File::getAbsolutePath)
        .findFirst()
        .orElse(named.isEmpty() ? "caravan" : named);
  }

  /**
   * YARN and Kubernetes also unpack archives into the working folder. Anywhere else that may be a
   * shared one, such as /tmp, and is not trusted.
   */
  private static List<File> archiveFolders() {
    List<File> folders = new ArrayList<>();
    if (SparkEnv.get() != null) {
      folders.add(new File(SparkFiles.getRootDirectory()));
    }
    boolean inContainer =
        System.getenv("CONTAINER_ID") != null || System.getenv("SPARK_APPLICATION_ID") != null;
    if (inContainer) {
      folders.add(new File("."));
    }
    return folders;
  }

  private static String readVersion() {
    try (BufferedReader lines =
        new BufferedReader(
            new InputStreamReader(
                Program.class.getResourceAsStream("version"), StandardCharsets.UTF_8))) {
      return lines.readLine();
    } catch (IOException error) {
      throw new CaravanException("cannot read the jar's version", error);
    }
  }
}
