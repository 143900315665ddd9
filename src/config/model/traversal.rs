//! Finding every template and step of a configuration, wherever it stands.

use super::limit::Per;
use super::reply::Reply;
use super::route::Route;
use super::script::Step;
use super::settings::Config;
use super::template::Template;

impl Reply {
    fn header_templates(&self) -> impl Iterator<Item = &Template> {
        self.location.iter().chain(&self.content_type)
    }
}

impl Step {
    /// The values of the headers that the step itself gives a reply.
    pub fn header_templates(&self) -> impl Iterator<Item = &Template> {
        let own = self.respond.iter().flat_map(Reply::header_templates);
        self.response_headers.iter().map(|header| &header.value).chain(own)
    }

    /// The step's own templates, without those of the steps within it.
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        let tested = self.condition.iter().flat_map(|it| [&it.value].into_iter().chain(&it.equals));
        let made = self.set.values().chain(self.rewrite.iter().map(|rule| &rule.to));
        tested.chain(made).chain(self.header_templates()).chain(self.respond.iter().flat_map(|reply| &reply.body))
    }
}

impl Route {
    /// The values of the headers that the route gives its replies.
    pub fn reply_headers(&self) -> impl Iterator<Item = &Template> {
        let added = self.response_headers.iter().chain(self.by_method.values().flat_map(|rule| &rule.response_headers));
        added.map(|header| &header.value).chain(self.replies().flat_map(Reply::header_templates))
    }

    /// The values of those headers, and the bodies of its own answers.
    fn reply_templates(&self) -> impl Iterator<Item = &Template> {
        self.reply_headers().chain(self.replies().filter_map(|reply| reply.body.as_ref()))
    }

    /// The values of all the headers that it sets, on requests and on replies.
    pub fn header_templates(&self) -> impl Iterator<Item = &Template> {
        let set = self.set_headers.values().chain(self.set_response_headers.values());
        let links = self.reply_rewrites().map(|rule| &rule.to);
        let sign_in = self.forward_auth.iter().flat_map(|auth| &auth.sign_in);
        let of_steps = Step::flatten(&self.steps).into_iter().flat_map(Step::header_templates);
        set.chain(self.reply_headers()).chain(links).chain(sign_in).chain(of_steps)
    }

    /// The `uri` values by which it sends a request through routing again.
    pub fn uris(&self) -> impl Iterator<Item = &Template> {
        let of_files = self.files.iter().flat_map(|folder| &folder.otherwise).flat_map(|to| &to.uri);
        let of_auth = self.forward_auth.iter().flat_map(|auth| &auth.uri);
        self.on_error.iter().flat_map(|entry| &entry.uri).chain(of_files).chain(of_auth)
    }

    /// Every template of the route and its steps. Some are listed twice.
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        let paths = self.target.iter().chain(self.rewrite.iter().map(|rule| &rule.to)).chain(self.uris());
        let files = self.files.iter().flat_map(|folder| &folder.candidates);
        let keys = self.rate_limit.iter().map(|it| &it.per).chain(self.concurrency.iter().map(|it| &it.per));
        let others = self.urls().map(|url| &url.host).chain(self.reply_rewrites().flat_map(|it| &it.prefix));
        let of_steps = Step::flatten(&self.steps).into_iter().flat_map(Step::templates);
        let rest = paths.chain(files).chain(keys.flatten().filter_map(Per::template)).chain(others).chain(of_steps);
        let of_auth = self.forward_auth.iter().flat_map(|auth| auth.set.values());
        self.header_templates().chain(self.reply_templates()).chain(rest).chain(of_auth)
    }
}

impl Config {
    /// The steps of the top level and of all sites, nested ones included.
    pub fn steps_before_routing(&self) -> impl Iterator<Item = &Step> {
        [&self.steps].into_iter().chain(self.sites.iter().map(|site| &site.steps)).flat_map(|it| Step::flatten(it))
    }

    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        self.steps_before_routing().chain(self.routes.iter().flat_map(|route| Step::flatten(&route.steps)))
    }

    /// The names of the variables that steps and sign-ins give values.
    pub fn assigned(&self) -> impl Iterator<Item = &String> {
        let of_auth = self.routes.iter().flat_map(|route| &route.forward_auth).flat_map(|auth| auth.set.keys());
        self.all_steps().flat_map(|step| step.set.keys()).chain(of_auth)
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        let of_maps = self.maps.values().flat_map(|map| map.results().chain([&map.from]));
        let of_steps = self.steps_before_routing().flat_map(Step::templates);
        self.set_response_headers
            .values()
            .chain(of_maps)
            .chain(of_steps)
            .chain(self.routes.iter().flat_map(Route::templates))
    }
}
