package caravan.spark;

import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.SequenceInputStream;
import java.util.Enumeration;
import org.apache.spark.TaskContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.read.InputPartition;
import org.apache.spark.sql.connector.read.PartitionReader;
import org.apache.spark.sql.connector.read.PartitionReaderFactory;
import org.apache.spark.sql.vectorized.ColumnarBatch;

/** A task's read of one partition: from the database, or else by way of the driver. */
final class PieceReader implements PartitionReader<ColumnarBatch> {
  private final Desk.Caller desk;
  private final ObjectNode question;
  private boolean started;
  private Child child;
  private Batches batches; // Null if there are no more.
  private ColumnarBatch batch;

  private PieceReader(String deskName, String reading, int partition) {
    desk = new Desk.Caller(deskName);
    TaskContext task = TaskContext.get();
    question = Json.object().put("reading", reading).put("partition", partition);
    question.put("stage", task.stageId()).put("attempt", task.stageAttemptNumber());
  }

  @Override
  public boolean next() throws IOException {
    if (!started) {
      started = true;
      start();
    }
    try {
      batch = batches == null ? null : batches.next();
    } catch (IOException error) {
      if (child == null) {
        throw error;
      }
      throw child.explain(error);
    }
    if (batch == null && batches != null && child != null) {
      child.receive(); // Only this says that the rows were all of them.
    }
    if (batch == null) {
      close();
    }
    return batch != null;
  }

  @Override
  public ColumnarBatch get() {
    return batch;
  }

  @Override
  public void close() throws IOException {
    if (child != null) {
      child.close();
      child = null;
    }
    if (batches != null) {
      batches.close();
      batches = null;
    }
  }

  private void start() throws IOException {
    ObjectNode ticket = Json.parse((String) desk.ask(question));
    if (ticket.has("piece")) {
      child = new Child("read", ticket);
      ObjectNode reply = child.receive();
      if (!reply.has("blocked")) {
        batches = reply.has("stream") ? new Batches(child.output()) : null;
        return;
      }
      close();
    }
    batches = new Batches(new SequenceInputStream(new Chunks()));
  }

  /** The pieces of the driver's file of the partition. */
  private final class Chunks implements Enumeration<InputStream> {
    private long offset;
    private boolean ended;

    @Override
    public boolean hasMoreElements() {
      return !ended;
    }

    @Override
    public InputStream nextElement() {
      byte[] bytes = (byte[]) desk.ask(question.put("offset", offset));
      offset += bytes.length;
      ended = bytes.length == 0;
      return new ByteArrayInputStream(bytes);
    }
  }

  /** Holds no secret: a task gets those from the driver. */
  static final class Factory implements PartitionReaderFactory {
    private static final long serialVersionUID = 1L;

    /** On the driver, it keeps the reading alive for as long as Spark could run it. */
    final transient Reading reading;

    private final String desk;
    private final String id;

    Factory(Reading reading) {
      this.reading = reading;
      id = reading.id;
      desk = Desk.register(reading);
    }

    @Override
    public boolean supportColumnarReads(InputPartition partition) {
      return true;
    }

    @Override
    public PartitionReader<ColumnarBatch> createColumnarReader(InputPartition partition) {
      return new PieceReader(desk, id, ((Plan.Numbered) partition).number);
    }

    @Override
    public PartitionReader<InternalRow> createReader(InputPartition partition) {
      throw new UnsupportedOperationException("caravan reads only columnar batches");
    }
  }
}
