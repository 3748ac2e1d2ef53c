package caravan.spark;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.apache.spark.TaskContext;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * One run of {@code caravan spark}. It cleans up and ends when its input closes, and so at the
 * latest with this JVM. Secrets reach it only through that pipe.
 */
final class Child implements AutoCloseable {
  /** For whatever waits, so that Spark's own threads need not. */
  static final ExecutorService THREADS =
      Executors.newCachedThreadPool(
          work -> {
            Thread thread = new Thread(work, "caravan");
            thread.setDaemon(true);
            return thread;
          });

  static final Logger LOG = LoggerFactory.getLogger(Caravan.class);
  private static final long DETOUR_NANOS = TimeUnit.MINUTES.toNanos(5);

  /** When the segments last failed to reach a task of this JVM, which takes seconds to find out. */
  private static final Map<String, Long> DETOURS = new ConcurrentHashMap<>();

  private final Process process;
  private final String program;
  private final String detourKey;

  Child(String op, ObjectNode request) {
    JsonNode options = request.get("options");
    program = Program.find(options.path("binary").asText());
    try {
      process = new ProcessBuilder(program, "spark").start();
    } catch (IOException error) {
      throw new CaravanException(
          error.getMessage(),
          "on the driver and every executor, put caravan on PATH, name it with the option binary,"
              + " or ship its tarball with --archives");
    }
    TaskContext task = TaskContext.get();
    if (task != null) {
      THREADS.submit(() -> endWith(task));
    }
    detourKey = op + options.hashCode();
    DETOURS.values().removeIf(time -> System.nanoTime() - time > DETOUR_NANOS);
    ObjectNode first = Json.object().put("op", op).put("version", Program.VERSION);
    send(first.put("detour", DETOURS.containsKey(detourKey)).setAll(request));
  }

  /** For a request that has one reply. */
  static ObjectNode ask(String op, ObjectNode request) {
    try (Child child = new Child(op, request)) {
      return child.receive();
    }
  }

  /** The child's input, for an Arrow stream. Failures go to {@link #explain}. */
  OutputStream input() {
    return process.getOutputStream();
  }

  InputStream output() {
    return process.getInputStream();
  }

  void send(JsonNode message) {
    try {
      input().write((message + "\n").getBytes(StandardCharsets.UTF_8));
      input().flush();
    } catch (IOException error) {
      throw explain(error);
    }
  }

  /** Throws the child's error, if that is what comes. An interrupt ends the wait. */
  ObjectNode receive() {
    Future<String> line = THREADS.submit(() -> read(output(), '\n'));
    ObjectNode reply = Json.parse(await(line));
    if (reply.has("error")) {
      throw new CaravanException(reply.get("error").asText(), reply.path("hint").asText());
    }
    reply.path("notes").forEach(note -> LOG.warn("{}", note.asText()));
    if (reply.has("route")) {
      LOG.info("{} rows, by the route {}", reply.get("rows"), reply.get("route"));
    }
    if (reply.path("detour").asBoolean()) {
      DETOURS.put(detourKey, System.nanoTime());
    }
    return reply;
  }

  /** A broken pipe means that the child has ended, and it has usually said why. */
  CaravanException explain(IOException error) {
    receive();
    return new CaravanException("lost the pipe to " + program, error);
  }

  /** Does not wait. */
  @Override
  public void close() {
    // Either would block while another thread is using the pipe.
    THREADS.execute(() -> closeQuietly(input()));
    THREADS.execute(() -> closeQuietly(output()));
  }

  /** Waits until it has cleaned up, even on a thread that was interrupted. */
  void closeAndWait() {
    close();
    boolean interrupted = Thread.interrupted();
    try {
      process.waitFor(2, TimeUnit.MINUTES);
    } catch (InterruptedException again) {
      interrupted = true;
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  /** A task that is killed does not notice while it waits on a pipe. */
  private Void endWith(TaskContext task) throws InterruptedException {
    while (!process.waitFor(200, TimeUnit.MILLISECONDS)) {
      if (task.isInterrupted()) {
        process.destroy();
        break;
      }
    }
    return null;
  }

  private String await(Future<String> line) {
    try {
      String text = line.get();
      if (text.endsWith("\n")) {
        return text;
      }
      String said = read(process.getErrorStream(), -1).trim();
      throw new CaravanException(
          program + " ended with status " + process.waitFor() + ": " + said,
          "the jar needs caravan " + Program.VERSION);
    } catch (InterruptedException error) {
      Thread.currentThread().interrupt();
      throw new CaravanException("interrupted while waiting for caravan", error);
    } catch (ExecutionException | IOException error) {
      throw new CaravanException("lost the pipe to " + program, error);
    }
  }

  /** Up to and with {@code last}, or to the end. */
  private static String read(InputStream stream, int last) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    for (int next = stream.read(); next >= 0; next = next == last ? -1 : stream.read()) {
      bytes.write(next);
    }
    return bytes.toString("UTF-8");
  }

  private static void closeQuietly(AutoCloseable pipe) {
    try {
      pipe.close();
    } catch (Exception error) {
      LOG.debug("the child has ended already", error);
    }
  }
}
