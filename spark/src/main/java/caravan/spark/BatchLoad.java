package caravan.spark;

import java.util.EnumSet;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.connector.catalog.SupportsWrite;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.write.BatchWrite;
import org.apache.spark.sql.connector.write.DataWriterFactory;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.PhysicalWriteInfo;
import org.apache.spark.sql.connector.write.Write;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** A DataFrame's write in any save mode: to Spark, an append to the staging of a {@link Load}. */
final class BatchLoad implements SupportsWrite, Write, BatchWrite {
  /** The only option of that append, which leads Spark back here. */
  static final String OPTION = "staging";

  private static final Map<String, BatchLoad> RUNNING = new ConcurrentHashMap<>();

  private final String name;
  private final StructType schema;
  private final Load load;

  private BatchLoad(String name, StructType schema, Load load) {
    this.name = name;
    this.schema = schema;
    this.load = load;
  }

  static void write(Dataset<Row> rows, CaseInsensitiveStringMap options, String mode) {
    String id = UUID.randomUUID().toString();
    try (Load load = new Load(options, rows.schema(), mode)) {
      if (load.writers() == null) {
        return;
      }
      RUNNING.put(id, new BatchLoad(options.get("dbtable"), rows.schema(), load));
      int most = options.getInt("numPartitions", 0);
      Dataset<Row> parts = most > 0 ? rows.coalesce(most) : rows;
      parts.write().format(CaravanSource.class.getName()).option(OPTION, id).mode("append").save();
    } finally {
      RUNNING.remove(id);
    }
  }

  static BatchLoad find(String id) {
    BatchLoad load = RUNNING.get(id);
    if (load == null) {
      throw new CaravanException("there is no option \"" + OPTION + '"', "");
    }
    return load;
  }

  @Override
  public String name() {
    return name;
  }

  @Override
  @SuppressWarnings("deprecation") // Spark 3.5 still needs it.
  public StructType schema() {
    return schema;
  }

  @Override
  public Set<TableCapability> capabilities() {
    return EnumSet.of(TableCapability.BATCH_WRITE, TableCapability.ACCEPT_ANY_SCHEMA);
  }

  @Override
  public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    return new WriteBuilder() {
      @Override
      public Write build() {
        return BatchLoad.this;
      }
    };
  }

  @Override
  public BatchWrite toBatch() {
    return this;
  }

  @Override
  public DataWriterFactory createBatchWriterFactory(PhysicalWriteInfo info) {
    return load.writers();
  }

  /** The receipts choose between attempts. Spark's coordinator would fail a stage instead. */
  @Override
  public boolean useCommitCoordinator() {
    return false;
  }

  @Override
  public void commit(WriterCommitMessage[] parts) {
    load.publish(parts, Json.object());
  }

  @Override
  public void abort(WriterCommitMessage[] parts) {
    load.close();
  }
}
