package tabledex;

/** Someone else wrote first. Read again, and make the change on what is there now. */
public final class ConflictException extends TabledexException {
  private static final long serialVersionUID = 1;

  ConflictException(String message) {
    super(Reason.ETAG_MISMATCH, message);
  }
}
