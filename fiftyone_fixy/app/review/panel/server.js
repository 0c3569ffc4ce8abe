// Calls the review_request operator directly, since the App's operator queue adds a delay to each call.
export async function ask(dataset, action, params, context = {}) {
  const reply = await window.__fou__.getFetchFunction()("POST", "/operators/execute", {
    operator_uri: "@fixy/fixy/review_request",
    dataset_name: dataset,
    params: { action, ...params },
    ...context,
  }).catch((error) => {
    throw new Error(`The App's server did not answer (${error.message}).`);
  });
  if (reply.error) throw new Error(reply.error_message ?? reply.error);
  const result = JSON.parse(reply.result.json);
  if (result.problem) throw Object.assign(new Error(result.problem), { keys: result.keys, key: result.key });
  return result;
}

// How the server finds a finding again, and tells whether a new run has changed it.
export const address = (row) => ({ id: row.id, sample_id: row.sample_id, reason: row.reason, outcome: row.outcome, drawn: row.drawn });
