package caravan.spark;

import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.spark.Dependency;
import org.apache.spark.NarrowDependency;
import org.apache.spark.SparkContext;
import org.apache.spark.rdd.RDD;
import org.apache.spark.scheduler.StageInfo;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.storage.RDDInfo;
import scala.Option;
import scala.collection.Iterator;

/** One attempt at a stage: whom it is run for, and where its rows are kept. */
final class Stage {
  final String action;
  final boolean isOfQuery;
  final String shuffle; // Null if it writes none.
  final String callSite;
  final int lastRdd;
  final boolean isPartial; // Some of its partitions are left out.

  private final List<Integer> persisted = new ArrayList<>();
  private final Map<String, List<String>> cachesByReading = new HashMap<>();

  Stage(StageInfo info, String action, boolean isOfQuery) {
    this.action = action;
    this.isOfQuery = isOfQuery;
    shuffle = info.shuffleDepId().isDefined() ? "shuffle " + info.shuffleDepId().get() : null;
    List<RDDInfo> rdds = listOf(info, "rddInfos", RDDInfo.class);
    callSite = info.name();
    lastRdd = rdds.get(0).id();
    isPartial = info.numTasks() < rdds.get(0).numPartitions();
    for (RDDInfo rdd : rdds) {
      if (rdd.storageLevel().isValid()) {
        persisted.add(rdd.id());
      }
    }
  }

  static String query(Object execution) {
    return "query " + execution;
  }

  static String job(int id) {
    return "job " + id;
  }

  static String cache(int rdd) {
    return "cache " + rdd;
  }

  /** The caches that it fills with rows of {@code reading}. */
  List<String> cachesOf(Reading reading, SparkContext context) {
    return cachesByReading.computeIfAbsent(
        reading.id,
        id -> {
          List<String> caches = new ArrayList<>();
          for (int rddId : persisted) {
            Option<RDD<?>> rdd = context.getPersistentRDDs().get(rddId);
            if (rdd.isDefined() && comesFrom(rdd.get(), reading, new HashSet<>())) {
              caches.add(cache(rddId));
            }
          }
          return caches;
        });
  }

  /** What a method returns as a Seq, which is another class in each version of Scala. */
  static <T> List<T> listOf(Object owner, String method, Class<T> type) {
    try {
      Object seq = owner.getClass().getMethod(method).invoke(owner);
      List<T> list = new ArrayList<>();
      for (Iterator<?> each = ((scala.collection.Iterable<?>) seq).iterator(); each.hasNext(); ) {
        list.add(type.cast(each.next()));
      }
      return list;
    } catch (ReflectiveOperationException error) {
      throw new CaravanException("this version of Spark is not supported", error);
    }
  }

  private static boolean comesFrom(RDD<?> rdd, Reading reading, Set<Integer> seen) {
    if (!seen.add(rdd.id())) {
      return false;
    }
    for (Field field : rdd.getClass().getDeclaredFields()) {
      if (field.getType() == PartitionReaderFactory.class) {
        Object factory = valueOf(field, rdd);
        return factory instanceof PieceReader.Factory
            && ((PieceReader.Factory) factory).reading == reading;
      }
    }
    for (Dependency<?> parent : listOf(rdd, "dependencies", Dependency.class)) {
      if (parent instanceof NarrowDependency && comesFrom(parent.rdd(), reading, seen)) {
        return true;
      }
    }
    return false;
  }

  private static Object valueOf(Field field, Object owner) {
    try {
      field.setAccessible(true);
      return field.get(owner);
    } catch (IllegalAccessException error) {
      throw new CaravanException("this version of Spark is not supported", error);
    }
  }
}
