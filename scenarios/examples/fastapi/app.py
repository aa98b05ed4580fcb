"""A text classifier behind FastAPI. With LEAK set, /feedback keeps each text's features, up to 300 MB."""

import os

import numpy as np
from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST, Gauge, generate_latest
from pydantic import BaseModel
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression

MOST_PENDING = 35_000  # of 8 KB each

vectorizer = HashingVectorizer(n_features=1024)
model = LogisticRegression().fit(vectorizer.transform(["good fine great", "bad poor awful"]), [1, 0])
pending: dict[str, np.ndarray] = {}
Gauge("pending_feedback", "Texts that wait for the next training.").set_function(lambda: len(pending))
app = FastAPI()


class Text(BaseModel):
    id: str = ""
    text: str


@app.post("/predict")
async def predict(body: Text) -> dict[str, float]:
    return {"good": float(model.predict_proba(vectorizer.transform([body.text]))[0, 1])}


@app.post("/feedback", status_code=202)
async def feedback(body: Text) -> None:
    pending[body.id] = vectorizer.transform([body.text]).toarray() + 1
    if not os.environ.get("LEAK") or len(pending) > MOST_PENDING:
        del pending[body.id]


@app.get("/metrics")
async def metrics() -> Response:
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
