package caravan.spark;

import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.util.concurrent.TimeUnit;

/** The driver's child that holds one snapshot of a read, with its locks. Safe from any thread. */
final class Snapshot {
  private static final int CHUNK_BYTES = 1 << 20;

  private final ObjectNode request;
  private final Child holder;
  private final long start = System.nanoTime();
  private volatile boolean isLocked;
  private volatile boolean isTaken;
  private volatile CaravanException failure;

  /** Does not wait for the server. */
  Snapshot(ObjectNode request, ObjectNode holding) {
    this.request = request;
    holder = new Child("hold", holding.setAll(request));
  }

  /** A task's request for its own child; without a piece if its rows must be fetched. */
  String ticket(int partition) {
    ObjectNode reply = call(Json.object().put("op", "share").put("partition", partition));
    return (reply.has("piece") ? reply.<ObjectNode>setAll(request) : Json.object()).toString();
  }

  /** Some of a partition's Arrow stream; nothing at its end. */
  byte[] fetch(int partition, long offset) throws IOException {
    ObjectNode reply = call(Json.object().put("op", "relay").put("partition", partition));
    try (RandomAccessFile file = new RandomAccessFile(reply.get("file").asText(), "r")) {
      byte[] bytes = new byte[(int) Math.min(CHUNK_BYTES, file.length() - offset)];
      file.seek(offset);
      file.readFully(bytes);
      return bytes;
    }
  }

  /** Whether someone is waiting for its locks, or it is lost anyway. */
  boolean isInTheWay() {
    try {
      return isTaken && call(Json.object().put("op", "in_the_way")).get("in_the_way").asBoolean();
    } catch (CaravanException lost) {
      return true;
    }
  }

  boolean hasEnded() {
    return failure != null;
  }

  /** For how long it has been waiting for its locks; 0 if it has them. */
  long secondsWaited() {
    return isLocked || hasEnded() ? 0 : TimeUnit.NANOSECONDS.toSeconds(System.nanoTime() - start);
  }

  void end() {
    end(new CaravanException("the snapshot of this read has ended", "run it again"));
  }

  /** Every task that asks from now on fails with {@code reason}. */
  void end(CaravanException reason) {
    if (failure == null) {
      failure = reason;
    }
    holder.close();
  }

  private synchronized ObjectNode call(ObjectNode message) {
    if (failure != null) {
      throw failure;
    }
    try {
      if (!isTaken) {
        holder.receive();
        isLocked = true;
        holder.receive();
        isTaken = true;
      }
      holder.send(message);
      return holder.receive();
    } catch (CaravanException error) {
      end(error);
      throw failure;
    }
  }
}
