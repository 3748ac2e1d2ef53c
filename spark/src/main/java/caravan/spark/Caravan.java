package caravan.spark;

import java.util.Map;

/** What the connector can do besides reading and writing. */
public final class Caravan {
  private Caravan() {}

  /**
   * Runs SQL on the driver, through the coordinator. Several statements are one transaction.
   *
   * @param options {@code url} and the like, as for a read
   */
  public static void execute(Map<String, String> options, String sql) {
    Child.ask("execute", Json.request(options).put("sql", sql));
  }
}
