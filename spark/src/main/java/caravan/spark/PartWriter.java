package caravan.spark;

import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.write.DataWriter;
import org.apache.spark.sql.connector.write.DataWriterFactory;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.connector.write.streaming.StreamingDataWriterFactory;
import org.apache.spark.sql.types.StructType;

/** One attempt at staging one partition. One without rows runs nothing. */
final class PartWriter implements DataWriter<InternalRow> {
  private final Factory factory;
  private final int partition;
  private Child child;
  private RowStream rows;

  private PartWriter(Factory factory, int partition) {
    this.factory = factory;
    this.partition = partition;
  }

  @Override
  public void write(InternalRow row) {
    if (rows == null) {
      child = new Child("write", Json.parse(factory.request));
      rows = new RowStream(factory.schema, child);
    }
    rows.write(row);
  }

  @Override
  public WriterCommitMessage commit() {
    if (rows == null) {
      return new Receipt(0);
    }
    rows.end();
    int generation = TaskContext.get().stageAttemptNumber();
    child.send(Json.object().put("partition", partition).put("generation", generation));
    return new Receipt(child.receive().get("rows").asLong());
  }

  @Override
  public void abort() {
    close();
  }

  @Override
  public void close() {
    if (child != null) {
      child.close();
      child = null;
    }
    if (rows != null) {
      rows.close();
      rows = null;
    }
  }

  /** How many rows are staged for the partition. */
  static final class Receipt implements WriterCommitMessage {
    private static final long serialVersionUID = 1L;

    final long rows;

    Receipt(long rows) {
      this.rows = rows;
    }
  }

  static final class Factory implements DataWriterFactory, StreamingDataWriterFactory {
    private static final long serialVersionUID = 1L;

    private final String request;
    private final StructType schema;

    Factory(String request, StructType schema) {
      this.request = request;
      this.schema = schema;
    }

    @Override
    public DataWriter<InternalRow> createWriter(int partition, long task) {
      return new PartWriter(this, partition);
    }

    @Override
    public DataWriter<InternalRow> createWriter(int partition, long task, long epoch) {
      if (Boolean.parseBoolean(TaskContext.get().getLocalProperty("__is_continuous_processing"))) {
        throw new CaravanException("continuous processing is not supported", "use micro-batches");
      }
      return createWriter(partition, task);
    }
  }
}
