package caravan.spark;

import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.expressions.Expression;
import org.apache.spark.sql.connector.expressions.Expressions;
import org.apache.spark.sql.connector.read.HasPartitionKey;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.Statistics;
import org.apache.spark.sql.connector.read.partitioning.KeyGroupedPartitioning;
import org.apache.spark.sql.connector.read.partitioning.Partitioning;
import org.apache.spark.sql.connector.read.partitioning.UnknownPartitioning;
import org.apache.spark.sql.internal.SQLConf;
import org.apache.spark.sql.types.StructType;

/** What is known of a read before it has a snapshot: its partitions and its size. */
final class Plan implements Statistics {
  private final ObjectNode request;
  private final ObjectNode reply;
  private final StructType schema;
  private final List<InternalRow> keys = new ArrayList<>(); // Each partition's, if they have one.

  private Plan(ObjectNode request, ObjectNode reply, StructType schema) {
    this.request = request;
    this.reply = reply;
    this.schema = reply.has("fields") ? Json.schema(reply.get("fields")) : schema;
  }

  /** Null if the request has aggregates that are better left to Spark. */
  static Plan of(ObjectNode request, StructType schema) {
    ObjectNode question = request.deepCopy();
    question.put("slots", SparkContext.getOrCreate().defaultParallelism());
    question.put("wants_keys", SQLConf.get().v2BucketingEnabled());
    try (Child child = new Child("plan", question)) {
      Plan plan = new Plan(request, child.receive(), schema);
      if (plan.reply.has("key")) {
        try (Batches batches = new Batches(child.output())) {
          batches.next().rowIterator().forEachRemaining(key -> plan.keys.add(key.copy()));
        } catch (IOException error) {
          throw child.explain(error);
        }
      }
      return plan.reply.has("refused") ? null : plan;
    }
  }

  ObjectNode request() {
    return request;
  }

  ObjectNode reply() {
    return reply;
  }

  StructType schema() {
    return schema;
  }

  InputPartition[] partitions() {
    InputPartition[] partitions = new InputPartition[reply.get("partitions").asInt()];
    for (int i = 0; i < partitions.length; i++) {
      partitions[i] = keys.isEmpty() ? new Numbered(i) : new Keyed(i, keys.get(i));
    }
    return partitions;
  }

  Partitioning partitioning() {
    if (keys.isEmpty()) {
      return new UnknownPartitioning(reply.get("partitions").asInt());
    }
    String column = schema.fieldNames()[reply.get("key").asInt()];
    Expression[] key = {Expressions.identity('`' + column.replace("`", "``") + '`')};
    return new KeyGroupedPartitioning(key, keys.size());
  }

  @Override
  public OptionalLong sizeInBytes() {
    return estimate("bytes");
  }

  @Override
  public OptionalLong numRows() {
    return estimate("rows");
  }

  private OptionalLong estimate(String name) {
    return reply.has(name) ? OptionalLong.of(reply.get(name).asLong()) : OptionalLong.empty();
  }

  /** What it stands for is settled only when there is a snapshot. */
  static class Numbered implements InputPartition {
    private static final long serialVersionUID = 1L;

    final int number;

    Numbered(int number) {
      this.number = number;
    }
  }

  private static final class Keyed extends Numbered implements HasPartitionKey {
    private static final long serialVersionUID = 1L;

    private final InternalRow key;

    Keyed(int number, InternalRow key) {
      super(number);
      this.key = key;
    }

    @Override
    public InternalRow partitionKey() {
      return key;
    }
  }
}
