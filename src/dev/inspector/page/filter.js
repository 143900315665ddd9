// The filter above the list of requests.

const SHORTEST_PART_OF_ID = 6;

/**
 * The exchanges that have each of the filter's words, and none of those that start with a minus.
 * @param {ExchangeSummary[]} exchanges
 * @param {string} filter
 */
export function matching(exchanges, filter) {
  const words = filter.toLowerCase().match(/\S+/g) ?? [];
  return exchanges.filter((exchange) =>
    words.every((word) => (/^-./.test(word) ? !has(exchange, word.slice(1)) : has(exchange, word))),
  );
}

/**
 * @param {ExchangeSummary} exchange
 * @param {string} word In lower case.
 */
function has({ method, target, status, route, failure, event, requestId, delivery }, word) {
  if (/^\d(\d\d|xx)$/.test(word)) return String(status).startsWith(word.replace("xx", ""));
  // A random id holds `add` by chance, so a short word counts only if it is the whole id.
  const isId = [requestId, delivery].some((id) => {
    return word.length < SHORTEST_PART_OF_ID ? id?.toLowerCase() === word : id?.toLowerCase().includes(word);
  });
  return isId || [method, target, route, failure, event].join(" ").toLowerCase().includes(word);
}
