/* An OpenGL context without a window, through EGL's device platform. */
#ifndef EXAMPLES_HEADLESS_H
#define EXAMPLES_HEADLESS_H

#include <stdbool.h>

#define EGL_NO_X11
#include <EGL/egl.h>
#include <EGL/eglext.h>
#define GL_GLEXT_PROTOTYPES
#include <GL/glcorearb.h>

enum { HEADLESS_NO_CUDA = -1, HEADLESS_MOST_DEVICES = 32 };

typedef struct headless {
    EGLDisplay display;
    EGLContext context;
} headless;

static inline bool headless_make_current(const headless *gl, bool current)
{
    return eglMakeCurrent(gl->display, EGL_NO_SURFACE, EGL_NO_SURFACE,
                          current ? gl->context : EGL_NO_CONTEXT);
}

/* Makes a context current on that CUDA device; or for HEADLESS_NO_CUDA on a device that is none, such as
 * Mesa's software renderer. */
static inline bool headless_open(headless *gl, int cuda_device)
{
    static const EGLint version[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_CONTEXT_MINOR_VERSION, 3, EGL_NONE};
    PFNEGLQUERYDEVICESEXTPROC list = (PFNEGLQUERYDEVICESEXTPROC)eglGetProcAddress("eglQueryDevicesEXT");
    PFNEGLQUERYDEVICEATTRIBEXTPROC query =
        (PFNEGLQUERYDEVICEATTRIBEXTPROC)eglGetProcAddress("eglQueryDeviceAttribEXT");
    EGLDeviceEXT devices[HEADLESS_MOST_DEVICES];
    EGLint count = 0;
    if (!list || !query || !list(HEADLESS_MOST_DEVICES, devices, &count))
        return false;
    for (EGLint i = 0; i < count; i++) {
        EGLAttrib device = 0;
        if ((query(devices[i], EGL_CUDA_DEVICE_NV, &device) ? device : HEADLESS_NO_CUDA) != cuda_device)
            continue;
        gl->display = eglGetPlatformDisplay(EGL_PLATFORM_DEVICE_EXT, devices[i], NULL);
        if (!eglInitialize(gl->display, NULL, NULL) || !eglBindAPI(EGL_OPENGL_API))
            continue;
        gl->context = eglCreateContext(gl->display, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, version);
        if (gl->context != EGL_NO_CONTEXT && headless_make_current(gl, true))
            return true;
    }
    return false;
}

static inline void headless_close(const headless *gl)
{
    headless_make_current(gl, false);
    eglDestroyContext(gl->display, gl->context);
}

#endif
