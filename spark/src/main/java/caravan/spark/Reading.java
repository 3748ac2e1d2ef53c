package caravan.spark;

import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import org.apache.spark.SparkFiles;
import org.apache.spark.network.util.JavaUtils;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/**
 * One planned scan, which Spark may run any number of times, whole or in part. Decides which
 * snapshot each task gets: an action has its own, unless Spark will join its rows to some that it
 * kept from an earlier one. The {@link Desk}'s lock guards all of it.
 */
final class Reading {
  private static final int MOST_UNFINISHED = 32;

  final String id = UUID.randomUUID().toString();

  private final ObjectNode request;
  private final ObjectNode plan;
  private final int partitions;
  private final boolean mayMix;
  private final long patienceNanos;

  /** By the action, cache or shuffle that has rows of them. */
  private final Map<String, Round> rounds = new HashMap<>();

  /** The latest that began outside a query, and have partitions unread; the newest first. */
  private final LinkedList<Round> unfinished = new LinkedList<>();

  Reading(CaseInsensitiveStringMap options, ObjectNode request, ObjectNode plan) {
    this.request = request;
    this.plan = plan;
    partitions = plan.get("partitions").asInt();
    mayMix = options.getBoolean("mixSnapshots", false) || partitions == 1;
    patienceNanos =
        JavaUtils.timeStringAs(options.getOrDefault("snapshotTimeout", "1h"), TimeUnit.NANOSECONDS);
  }

  /** {@code caches} are those that the stage fills with rows of this scan. */
  Round roundFor(Stage stage, List<String> caches, int partition) {
    Round round = findEarlier(stage, caches, partition);
    if (round != null && round.snapshot.hasEnded() && !round.actions.contains(stage.action)) {
      if (!mayMix) {
        throw mixing("their snapshot has ended");
      }
      round = null;
    }
    if (round == null) {
      round = rounds.containsKey(stage.action) ? rounds.get(stage.action) : new Round(stage);
    }

    round.read.set(partition);
    round.actions.add(stage.action);
    round.caches.addAll(caches);
    unfinished.removeIf(each -> each.read.cardinality() == partitions);
    rounds.put(stage.action, round);
    if (stage.shuffle != null) {
      rounds.put(stage.shuffle, round);
    }
    for (String cache : caches) {
      rounds.put(cache, round);
    }
    return round;
  }

  /** The round whose rows Spark will put together with the partition's, if there is one. */
  private Round findEarlier(Stage stage, List<String> caches, int partition) {
    for (String cache : caches) {
      if (rounds.containsKey(cache)) {
        return rounds.get(cache);
      }
    }
    if (!stage.isPartial) {
      return null;
    } else if (stage.shuffle != null) {
      return rounds.get(stage.shuffle);
    }
    return stage.isOfQuery || rounds.containsKey(stage.action)
        ? null
        : findUnfinished(stage, partition);
  }

  /** Outside a query, take() and toLocalIterator() run a job for each few partitions. */
  private Round findUnfinished(Stage stage, int partition) {
    List<Round> alike = new ArrayList<>(unfinished);
    alike.removeIf(each -> each.read.get(partition) || !each.first.callSite.equals(stage.callSite));
    // PySpark's take() makes another RDD for each job.
    if (alike.stream().anyMatch(each -> each.first.lastRdd == stage.lastRdd)) {
      alike.removeIf(each -> each.first.lastRdd != stage.lastRdd);
    }
    if (alike.size() > 1 && stage.callSite.contains("Iterator") && !mayMix) {
      throw mixing("it cannot be told which of two iterators is asking");
    }
    return alike.isEmpty() ? null : alike.get(0);
  }

  private static CaravanException mixing(String why) {
    return new CaravanException(
        "Spark has kept some partitions of this read and wants others, but "
            + why
            + ", so rows that have changed since could be lost or doubled",
        "unpersist the DataFrame or load it again; mixSnapshots=true takes that risk");
  }

  /** An action has ended, or a cache is gone. */
  void forget(String keeper) {
    rounds.remove(keeper);
  }

  /** One snapshot, and what has been read under it. */
  final class Round {
    final Snapshot snapshot;
    boolean hasWarned;

    private final BitSet read = new BitSet();
    private final Set<String> actions = new HashSet<>();
    private final Set<String> caches = new HashSet<>();
    private final Stage first;
    private volatile long idleSince;

    private Round(Stage first) {
      this.first = first;
      idleSince = System.nanoTime();
      if (!first.isOfQuery) {
        unfinished.addFirst(this);
        if (unfinished.size() > MOST_UNFINISHED) {
          unfinished.removeLast();
        }
      }
      ObjectNode holding = Json.object().put("folder", SparkFiles.getRootDirectory());
      snapshot = new Snapshot(request, holding.set("plan", plan));
    }

    /** Ends the snapshot, unless a later action may want the partitions that are still unread. */
    void release(String keeper) {
      caches.remove(keeper);
      if (actions.remove(keeper)) {
        idleSince = System.nanoTime();
      }
      boolean isWanted = read.cardinality() < partitions && (!first.isOfQuery || !caches.isEmpty());
      if (isIdle() && (mayMix || !isWanted)) {
        snapshot.end();
      }
    }

    boolean isIdle() {
      return actions.isEmpty();
    }

    boolean sharesAnActionWith(Round other) {
      return other != this && !Collections.disjoint(actions, other.actions);
    }

    /**
     * {@code lastBusy} is when Spark last had a job, in case it never says that an action ended.
     */
    boolean hasWaitedEnough(long lastBusy) {
      return System.nanoTime() - (isIdle() ? idleSince : Math.max(lastBusy, idleSince))
          > patienceNanos;
    }
  }
}
