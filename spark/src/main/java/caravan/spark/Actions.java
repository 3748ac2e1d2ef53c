package caravan.spark;

import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerEvent;
import org.apache.spark.scheduler.SparkListenerJobEnd;
import org.apache.spark.scheduler.SparkListenerJobStart;
import org.apache.spark.scheduler.SparkListenerStageSubmitted;
import org.apache.spark.scheduler.SparkListenerUnpersistRDD;
import org.apache.spark.scheduler.StageInfo;
import org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionEnd;

/**
 * Follows the scheduler. An action is a query with all its jobs, or else one job. Events come late
 * but in order, so whoever has seen a stage start has seen all earlier actions end.
 */
final class Actions extends SparkListener {
  static final String EXECUTION_ID = "spark.sql.execution.id";

  private static final int MOST_REMEMBERED = 2000;
  private static final long PATIENCE_NANOS = TimeUnit.MINUTES.toNanos(2);

  private final Consumer<String> onEnd;
  private final Map<Integer, List<Integer>> stagesOfJob = new TreeMap<>();
  private final Map<String, Stage> stages = new HashMap<>();
  private final Set<String> ended = new LinkedHashSet<>();

  /** {@code onEnd} is told of each action that ends, and each cache that is dropped. */
  Actions(Consumer<String> onEnd) {
    this.onEnd = onEnd;
  }

  synchronized Stage awaitStage(int id, int attempt) throws InterruptedException {
    long deadline = System.nanoTime() + PATIENCE_NANOS;
    while (!stages.containsKey(id + "." + attempt)) {
      if (System.nanoTime() - deadline > 0) {
        throw new CaravanException(
            "the driver has not heard that stage " + id + " is running",
            "if Spark's log speaks of dropped events, raise"
                + " spark.scheduler.listenerbus.eventqueue.capacity");
      }
      wait(1000);
    }
    return stages.get(id + "." + attempt);
  }

  synchronized boolean hasJobs() {
    return !stagesOfJob.isEmpty();
  }

  synchronized boolean hasEnded(String action) {
    return ended.contains(action);
  }

  @Override
  public synchronized void onJobStart(SparkListenerJobStart job) {
    stagesOfJob.put(job.jobId(), Stage.listOf(job, "stageIds", Integer.class));
  }

  @Override
  public synchronized void onStageSubmitted(SparkListenerStageSubmitted event) {
    StageInfo info = event.stageInfo();
    Properties properties = event.properties();
    String execution = properties == null ? null : properties.getProperty(EXECUTION_ID);
    // A thread may have inherited the id of a query that is over.
    boolean isOfQuery = execution != null && !hasEnded(Stage.query(execution));
    String action = isOfQuery ? Stage.query(execution) : Stage.job(jobOf(info.stageId()));
    stages.put(info.stageId() + "." + info.attemptNumber(), new Stage(info, action, isOfQuery));
    notifyAll();
  }

  @Override
  public void onJobEnd(SparkListenerJobEnd job) {
    synchronized (this) {
      stagesOfJob.remove(job.jobId());
    }
    end(Stage.job(job.jobId()));
  }

  @Override
  public void onOtherEvent(SparkListenerEvent event) {
    if (event instanceof SparkListenerSQLExecutionEnd) {
      end(Stage.query(((SparkListenerSQLExecutionEnd) event).executionId()));
    }
  }

  @Override
  public void onUnpersistRDD(SparkListenerUnpersistRDD event) {
    onEnd.accept(Stage.cache(event.rddId()));
  }

  /** The first of those that need it, as the scheduler takes it. */
  private int jobOf(int stage) {
    return stagesOfJob.keySet().stream()
        .filter(job -> stagesOfJob.get(job).contains(stage))
        .findFirst()
        .orElse(-1);
  }

  private void end(String action) {
    synchronized (this) {
      ended.add(action);
      if (ended.size() > MOST_REMEMBERED) {
        String oldest = ended.iterator().next();
        ended.remove(oldest);
        stages.values().removeIf(stage -> stage.action.equals(oldest));
      }
    }
    onEnd.accept(action);
  }
}
