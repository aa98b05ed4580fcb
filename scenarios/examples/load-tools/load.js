import http from "k6/http";

export default () => http.get(__ENV.URL);

export const handleSummary = ({ metrics }) => ({
  // For a rate, k6 counts the times that it was true as "passes". Here those are the failures.
  stdout: `\n${metrics.http_reqs.values.count} sent, ${metrics.http_req_failed.values.passes} failed\n`,
});
