package tabledex;

/** The object, blob or session does not exist, or has expired. */
public final class NotFoundException extends TabledexException {
  private static final long serialVersionUID = 1;

  NotFoundException(String message) {
    super(Reason.NOT_FOUND, message);
  }
}
