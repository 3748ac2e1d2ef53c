package caravan.spark;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkEnv;
import org.apache.spark.rpc.RpcCallContext;
import org.apache.spark.rpc.RpcEndpoint;
import org.apache.spark.rpc.RpcEndpointRef;
import org.apache.spark.rpc.RpcEnv;
import org.apache.spark.rpc.RpcTimeout;
import org.apache.spark.util.RpcUtils;
import scala.PartialFunction;
import scala.concurrent.duration.FiniteDuration;
import scala.reflect.ClassTag$;
import scala.runtime.AbstractPartialFunction;
import scala.runtime.BoxedUnit;

/**
 * Where tasks ask the driver for their snapshot, over Spark's own connection. Spark tells a scan
 * neither when it is run nor when it is done with, so a snapshot is taken for the first task that
 * asks, and ended when the scheduler says that its action has.
 */
final class Desk implements RpcEndpoint {
  private static final int MOST_IDLE = 8; // Each has a session.
  private static final int LONG_WAIT_SECONDS = 5;
  private static volatile Desk current;

  private final String name = "caravan-" + UUID.randomUUID();
  private final SparkContext context;
  private final Actions actions = new Actions(this::release);
  private final Map<String, WeakReference<Reading>> readings = new HashMap<>();
  private final Set<Reading.Round> open = new LinkedHashSet<>();

  private Desk(SparkContext context) {
    this.context = context;
  }

  /** Returns the name for a {@link Caller}. */
  static synchronized String register(Reading reading) {
    SparkContext context = SparkContext.getOrCreate();
    if (current == null || current.context != context) {
      current = new Desk(context);
      current.rpcEnv().setupEndpoint(current.name, current);
      context.addSparkListener(current.actions);
      Child.THREADS.execute(current::watch);
    }
    synchronized (current) {
      current.readings.values().removeIf(known -> known.get() == null);
      current.readings.put(reading.id, new WeakReference<>(reading));
    }
    return current.name;
  }

  /** This thread's query has read all that it will, and may now need the locks itself. */
  static void endReadsOfThisQuery() {
    Desk desk = current;
    if (desk != null) {
      desk.release(Stage.query(desk.context.getLocalProperty(Actions.EXECUTION_ID)));
    }
  }

  @Override
  public RpcEnv rpcEnv() {
    return context.env().rpcEnv();
  }

  @Override
  public PartialFunction<Object, BoxedUnit> receiveAndReply(RpcCallContext call) {
    return new AbstractPartialFunction<Object, BoxedUnit>() {
      @Override
      public boolean isDefinedAt(Object question) {
        return question instanceof String;
      }

      @Override
      public BoxedUnit apply(Object question) {
        Child.THREADS.execute(
            () -> {
              try {
                call.reply(answer(Json.parse((String) question)));
              } catch (CaravanException error) {
                call.reply(error.getMessage().toCharArray()); // Spark would bury it in causes.
              } catch (IOException | InterruptedException | RuntimeException | LinkageError error) {
                call.sendFailure(error);
              }
            });
        return BoxedUnit.UNIT;
      }
    };
  }

  private Object answer(JsonNode question) throws IOException, InterruptedException {
    Stage stage =
        actions.awaitStage(question.get("stage").asInt(), question.get("attempt").asInt());
    int partition = question.get("partition").asInt();
    Reading.Round round;
    synchronized (this) {
      WeakReference<Reading> known = readings.get(question.get("reading").asText());
      Reading reading = known == null ? null : known.get();
      if (reading == null || actions.hasEnded(stage.action)) {
        throw new CaravanException("the job of this task has ended", "");
      }
      round = reading.roundFor(stage, stage.cachesOf(reading, context), partition);
      open.add(round);
    }
    return question.has("offset")
        ? round.snapshot.fetch(partition, question.get("offset").asLong())
        : round.snapshot.ticket(partition);
  }

  private synchronized void release(String keeper) {
    for (WeakReference<Reading> known : readings.values()) {
      Reading reading = known.get();
      if (reading != null) {
        reading.forget(keeper);
      }
    }
    open.forEach(round -> round.release(keeper));
    open.removeIf(round -> round.isIdle() && round.snapshot.hasEnded());
    idle().stream().skip(MOST_IDLE).forEach(this::endIfIdle);
  }

  /** Those that wait for a later action, the newest first. */
  private synchronized List<Reading.Round> idle() {
    List<Reading.Round> idle = new ArrayList<>();
    open.stream().filter(Reading.Round::isIdle).forEach(round -> idle.add(0, round));
    return idle;
  }

  private synchronized void endIfIdle(Reading.Round round) {
    if (round.isIdle()) {
      round.snapshot.end();
      open.remove(round);
    }
  }

  private synchronized void endOverdue(long lastBusy) {
    openRounds(round -> round.hasWaitedEnough(lastBusy)).forEach(round -> round.snapshot.end());
  }

  private synchronized List<Reading.Round> openRounds(Predicate<Reading.Round> wanted) {
    return open.stream().filter(wanted).collect(Collectors.toList());
  }

  /**
   * DDL that is queued behind one scan of an action holds up the next scan of that table, and the
   * server cannot see that they wait for each other.
   */
  private void breakDeadlock(Reading.Round waiting) {
    if (!waiting.hasWarned) {
      waiting.hasWarned = true;
      Child.LOG.warn("a read is waiting for a lock or, on Citus, for the writes under way to end");
    }
    if (openRounds(waiting::sharesAnActionWith).stream().anyMatch(r -> r.snapshot.isInTheWay())) {
      waiting.snapshot.end(
          new CaravanException(
              "one scan of this query is waiting behind a statement that waits for another of its"
                  + " scans",
              "run it again once that ALTER, TRUNCATE or DROP is done"));
    }
  }

  /** An idle snapshot gives way to anyone who wants its tables. */
  private void watch() {
    try {
      for (long lastBusy = System.nanoTime(); !context.isStopped(); TimeUnit.SECONDS.sleep(1)) {
        lastBusy = actions.hasJobs() ? System.nanoTime() : lastBusy;
        endOverdue(lastBusy);
        openRounds(round -> round.snapshot.secondsWaited() >= LONG_WAIT_SECONDS)
            .forEach(this::breakDeadlock);
        idle().stream().filter(round -> round.snapshot.isInTheWay()).forEach(this::endIfIdle);
      }
    } catch (InterruptedException error) {
      Thread.currentThread().interrupt();
    }
    synchronized (this) {
      open.forEach(round -> round.snapshot.end());
    }
  }

  /** A task's end. */
  static final class Caller {
    /** The driver may have to wait for a lock, or run a long query. */
    private static final RpcTimeout PATIENCE =
        new RpcTimeout(new FiniteDuration(30, TimeUnit.DAYS), "caravan");

    private final RpcEndpointRef desk;

    Caller(String name) {
      desk = RpcUtils.makeDriverRef(name, SparkEnv.get().conf(), SparkEnv.get().rpcEnv());
    }

    Object ask(JsonNode question) {
      Object answer = desk.askSync(question.toString(), PATIENCE, ClassTag$.MODULE$.AnyRef());
      if (answer instanceof char[]) {
        throw new CaravanException(new String((char[]) answer), "");
      }
      return answer;
    }
  }
}
