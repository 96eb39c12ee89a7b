//! A stand-in for a model's API on loopback, which asks for a fixed list of tool calls.

use std::sync::{Arc, Mutex};

use ai_sandbox_verify::mock::{HttpRequest, HttpResponse, Server, Transport, response};
use serde_json::{Value, json};

pub struct Call {
    pub tool: &'static str,
    pub input: Value,
}

/// The wire formats of Claude Code, of Codex, of OpenCode and Copilot, and of Gemini.
#[derive(Clone, Copy)]
pub enum Api {
    Messages,
    Responses,
    ChatCompletions,
    GenerateContent,
}

/// A running model, which stops on drop.
pub struct Model {
    server: Server,
    api: Api,
    /// The last request that offered tools, which holds the whole conversation.
    conversation: Arc<Mutex<Value>>,
}

impl Model {
    pub fn start(api: Api, calls: Vec<Call>) -> Self {
        let conversation = Arc::new(Mutex::new(Value::Null));
        let latest = Arc::clone(&conversation);
        let answer = move |request| api.answer(&request, &calls, &latest);
        let server = Server::start(Transport::Plain, answer).unwrap();
        Self {
            server,
            api,
            conversation,
        }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// What the agent answered to each call.
    pub fn results(&self) -> Vec<String> {
        self.api.results(&self.conversation.lock().unwrap())
    }

    /// All the text that the agent has shown to the model.
    pub fn prompt(&self) -> String {
        text_in(&self.conversation.lock().unwrap())
    }
}

impl Api {
    fn path(self) -> &'static str {
        match self {
            Self::Messages => "/v1/messages",
            Self::Responses => "/v1/responses",
            Self::ChatCompletions => "/v1/chat/completions",
            Self::GenerateContent => "/v1beta/models/gemini-2.5-flash:streamGenerateContent",
        }
    }

    /// The events for one request, or 404 if it is not for the model. `latest` gets the conversation so far.
    pub fn answer(
        self,
        request: &HttpRequest,
        calls: &[Call],
        latest: &Mutex<Value>,
    ) -> HttpResponse {
        let body: Value = match serde_json::from_slice(request.body()) {
            Ok(body) if request.uri().path() == self.path() => body,
            _ => return response(404, &[], ""),
        };
        let turn = self.results(&body).len();
        // A request without tools asks for something on the side, such as a title.
        let mut call = None;
        if body["tools"][0].is_object() {
            call = calls.get(turn);
            *latest.lock().unwrap() = body;
        }
        let events = self.stream(turn, call);
        response(200, &[("Content-Type", "text/event-stream")], events)
    }

    pub fn results(self, request: &Value) -> Vec<String> {
        let (key, kind, content) = match self {
            Self::Messages => ("type", "tool_result", "content"),
            Self::Responses => ("type", "function_call_output", "output"),
            Self::ChatCompletions => ("role", "tool", "content"),
            Self::GenerateContent => {
                let responses = values_in(request)
                    .into_iter()
                    .filter_map(|part| part.get("functionResponse"));
                return responses
                    .map(|response| text_in(&response["response"]))
                    .collect();
            }
        };
        let items = values_in(request).into_iter();
        let results = items.filter(|item| item[key] == kind);
        results.map(|item| text_in(&item[content])).collect()
    }

    /// The events that ask for `call` or, without one, end the conversation.
    fn stream(self, turn: usize, call: Option<&Call>) -> String {
        let id = format!("call_{turn}");
        let named = |event: &Value| {
            let name = event["type"].as_str().unwrap();
            format!("event: {name}\ndata: {event}\n\n")
        };
        match self {
            Self::Messages => message_events(&id, call).iter().map(named).collect(),
            Self::Responses => response_events(&id, call).iter().map(named).collect(),
            Self::ChatCompletions => format!("data: {}\n\ndata: [DONE]\n\n", chunk(&id, call)),
            Self::GenerateContent => format!("data: {}\n\n", candidate(call)),
        }
    }
}

fn message_events(id: &str, call: Option<&Call>) -> [Value; 6] {
    let (block, delta, stop) = match call {
        Some(Call { tool, input }) => (
            json!({"type": "tool_use", "id": id, "name": tool, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
        None => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": "done"}),
            "end_turn",
        ),
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let message = json!({
        "id": format!("message_{id}"), "role": "assistant", "model": "mock",
        "content": [], "usage": usage,
    });
    [
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

fn response_events(id: &str, call: Option<&Call>) -> [Value; 2] {
    let item = match call {
        Some(Call { tool, input }) => json!({
            "type": "function_call", "call_id": id, "arguments": input.to_string(),
            "namespace": tool.split_once('/').map(|(namespace, _)| namespace), "name": tool.rsplit('/').next(),
        }),
        None => json!({
            "type": "message", "role": "assistant",
            "content": [{"type": "output_text", "text": "done"}],
        }),
    };
    [
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": format!("response_{id}")}}),
    ]
}

fn chunk(id: &str, call: Option<&Call>) -> Value {
    let (delta, stop) = match call {
        Some(Call { tool, input }) => {
            let function = json!({"name": tool, "arguments": input.to_string()});
            let call = json!({"index": 0, "id": id, "type": "function", "function": function});
            (json!({"tool_calls": [call]}), "tool_calls")
        }
        None => (json!({"content": "done"}), "stop"),
    };
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": stop}]})
}

fn candidate(call: Option<&Call>) -> Value {
    let part = call.map_or(
        json!({"text": "done"}),
        |Call { tool, input }| json!({"functionCall": {"name": tool, "args": input}}),
    );
    json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]})
}

/// Every string in `value`, a line each.
pub fn text_in(value: &Value) -> String {
    let strings = values_in(value).into_iter().filter_map(Value::as_str);
    strings.collect::<Vec<_>>().join("\n")
}

/// `value` and all that it holds, in document order.
fn values_in(value: &Value) -> Vec<&Value> {
    let mut found = vec![value];
    match value {
        Value::Array(items) => found.extend(items.iter().flat_map(values_in)),
        Value::Object(fields) => found.extend(fields.values().flat_map(values_in)),
        _ => {}
    }
    found
}
