package tabledex;

import java.util.Map;

/**
 * An object that a search found.
 *
 * @param highlights a passage of HTML for each highlighted field that matched
 */
public record Hit<T>(T object, float score, Map<String, String> highlights) { }
