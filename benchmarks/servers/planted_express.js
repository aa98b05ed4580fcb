// Express, keeping KEPT bytes of each request, with their overhead, up to 300 MB.
const size = +process.env.KEPT, kept = [];
require('express')().get('/item/:id', (request, response) => {
  // An array of doubles has 48 bytes of its own, and `kept` has 8 for it.
  if (size && kept.length * size < 300e6) kept.push(new Array(Math.round((size - 56) / 8)).fill(0.5));
  response.json({id: request.params.id});
}).listen(+process.argv[2], '127.0.0.1');
