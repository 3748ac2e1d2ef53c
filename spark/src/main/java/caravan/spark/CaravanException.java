package caravan.spark;

/** Says what is wrong and, on a line of its own, what to do next. Never holds a password. */
public final class CaravanException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  CaravanException(String message, String hint) {
    super(hint.isEmpty() ? message : message + "\nhint: " + hint);
  }

  CaravanException(String message, Throwable cause) {
    super(message + ": " + cause, cause);
  }
}
