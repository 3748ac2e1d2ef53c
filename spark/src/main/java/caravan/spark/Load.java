package caravan.spark;

import com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.spark.sql.connector.write.WriterCommitMessage;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/**
 * The driver's child that holds one write's staging, and publishes it once. Closed before that, it
 * leaves nothing.
 */
final class Load implements AutoCloseable {
  private final Child child;
  private final PartWriter.Factory writers;

  /** {@code mode} is a SaveMode, in lower case. */
  Load(CaseInsensitiveStringMap options, StructType schema, String mode) {
    child = new Child("stage", Json.request(options).put("mode", mode));
    try (RowStream noRows = new RowStream(schema, child)) {
      noRows.end();
      ObjectNode reply = child.receive();
      ObjectNode request = Json.request(options).set("dock", reply.get("dock"));
      writers = reply.has("dock") ? new PartWriter.Factory(request.toString(), schema) : null;
    } catch (Throwable error) {
      close();
      throw error;
    }
  }

  /** Null if the mode says to write nothing. */
  PartWriter.Factory writers() {
    return writers;
  }

  /** {@code commit} names the epoch, if there is one. */
  void publish(WriterCommitMessage[] parts, ObjectNode commit) {
    long rows = 0;
    for (WriterCommitMessage part : parts) {
      rows += ((PartWriter.Receipt) part).rows;
    }
    Desk.endReadsOfThisQuery();
    child.send(commit.put("rows", rows));
    child.receive();
  }

  @Override
  public void close() {
    child.closeAndWait();
  }
}
